# A coding agent does a task in a git worktree of its own. Failing tests go back to it, for up to four rounds.
# Then a person decides, and an approved change is committed on the worktree's branch, for you to merge.
# docs/sessions.md shows how to set up the Agent. In your repository:
#
#   holdfast run coding-loop.workflow.yaml -i task="Make the parser accept CRLF" -i tests="npm ci && npm test"
schemaVersion: 1
workflow:
  key: examples.coding-loop
  name: Code until the tests pass
  version: 1.0.0
  inputs:
    task: { type: string, required: true }
    tests: { type: string, default: npm test, description: A shell command that exits with 0 when all is well. }
    agent: { type: string, default: coder }
  outputs:
    branch: { type: string, required: true, description: Take the change with `git merge BRANCH`. }
    worktree: { type: string, required: true }
    summary: { type: string, required: true }
  outputMappings:
    branch: ${steps.commit.outputs.branch}
    worktree: ${steps.launch.outputs.worktree}
    summary: ${steps.code.outputs.summary}
  steps:
    - key: launch
      name: Open a session
      kind: session
      session:
        action: launch_prompt
        agentHandle: ${workflow.inputs.agent}
        run: false
        maxRuntimeSeconds: 3600
        worktree: { requireLinked: true }
      outputs:
        session: $.normalized.session.sessionUlid
        worktree: $.normalized.session.worktreePath

    - key: code
      name: Write the code
      kind: session
      needs: [launch]
      session:
        action: input
        sessionUlid: ${steps.launch.outputs.session}
        prompt: |
          ${workflow.inputs.task}

          Leave your changes uncommitted, and end with a short summary of them.
          ${runtime.loop.previous.outputs.failures}
      outputs:
        summary: $.normalized.input.payload.message

    - key: test
      name: Run the tests
      kind: tool
      needs: [code]
      tool: { id: command, action: run }
      inputs:
        sourceSessionUlid: ${steps.launch.outputs.session}
        env: { TESTS: "${workflow.inputs.tests}" }
        command: |
          output=$(sh -c "$TESTS" 2>&1) && exit 0
          echo "The tests fail. Fix the cause. Their output ends with:"
          printf '%s\n' "$output" | tail -c 20000
          exit 1
        okCodes: [1]
        timeoutSeconds: 1800
      outputs:
        exitCode: $.normalized.exitCode
        failures: $.normalized.stdout

    - key: passing
      name: Send failures back
      kind: condition
      needs: [test]
      checks:
        - { kind: value_equals, value: "${steps.test.outputs.exitCode}", equals: 0, domain: [0, 1] }
      outputs:
        failures: ${steps.test.outputs.failures}
      onFailure: { action: loop_back, to: code, max: 4, exhausted: fail }

    - key: stage
      name: Stage the change
      kind: tool
      needs: [passing]
      tool: { id: command, action: run }
      inputs:
        sourceSessionUlid: ${steps.launch.outputs.session}
        command: git add --all && git diff --cached --stat --stat-count=50
      outputs:
        files: $.normalized.stdout

    - key: approve
      name: Approve the change
      kind: human_gate
      needs: [stage]
      humanGate:
        prompt: |
          The tests pass in ${steps.launch.outputs.worktree}. Commit the change?

          ${steps.stage.outputs.files}
          ${steps.code.outputs.summary}
      waitsFor:
        kind: workflow_input
        expected: [approved, rejected]
        authorizedHandles: ["${runtime.actorHandle}"] # The run's own actor stands for any operator.
      onFailure: { action: fail }

    - key: commit
      name: Commit the change
      kind: tool
      needs: [approve]
      tool: { id: command, action: run }
      inputs:
        sourceSessionUlid: ${steps.launch.outputs.session}
        stdin: ${steps.code.outputs.summary}
        command: |
          set -e
          git diff --cached --quiet ||
            git -c user.name=${workflow.inputs.agent} -c user.email=holdfast@localhost commit --no-gpg-sign --file=- >&2
          printf %s "$(git branch --show-current)"
      outputs:
        branch: $.normalized.stdout
