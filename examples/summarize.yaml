# yaml-language-server: $schema=../schemas/pipeline.schema.json
# It needs a default model (docs/agents.md), and the MCP filesystem server as the connection `files` (docs/tools.md).
description: Have a model summarize each file, and notify about those that ask for action.
params:
  paths: { type: list<string>, required: true }
steps:
  - id: summaries
    each: params.paths
    as: path
    concurrency: 4
    steps:
      - id: file
        tool: files.read_text_file
        with: { path: "${{ path }}" }
      - id: reading
        system: Summarize the text in one sentence, and say whether it asks its reader to act.
        prompt: ${{ steps.file.content }}
        schema:
          type: object
          properties: { summary: { type: string }, needs_action: { type: boolean } }
          required: [summary, needs_action]
      - set: '${{ steps.reading.merge({"path": path}) }}'
  - if: steps.summaries.exists(s, s.needs_action)
    tool: gc.notify
    with:
      message: 'Needs action: ${{ steps.summaries.filter(s, s.needs_action).map(s, s.path).join(", ") }}'
