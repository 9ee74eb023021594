# yaml-language-server: $schema=../schemas/pipeline.schema.json
# Run it in a git checkout. It needs the secret DEPLOY_TOKEN, and a deploy service that POSTs
# {"outcome": "ok"} or {"outcome": "failed"} to the `callback` that it is given.
description: Check a commit, ask a person, tag it, and deploy it to each target in turn.
params:
  version: { type: string, required: true, description: "The tag to make, such as v1.4.0." }
  deploy_url: { type: string, required: true }
  targets: { type: list<string>, default: [staging, production] }
  check: { type: string, default: npm test, description: A command that must pass. }
steps:
  - id: dirty
    shell: git status --porcelain
  - if: steps.dirty != ""
    fail: "Commit or stash these first:\n${{ steps.dirty }}"
  # The approval may take days, so everything after it names this commit rather than HEAD.
  - id: commit
    shell: git rev-parse HEAD
  - id: changes
    shell: |
      last=$(git describe --tags --abbrev=0 2>/dev/null) || last=
      git log --format='- %s' ${last:+"$last.."}HEAD
    parse: lines
  - if: size(steps.changes) == 0
    fail: Nothing has changed since the last tag.
  - id: check
    shell: ${{ params.check }}
    timeout: 30m
  - id: approval
    approve: |
      Release ${{ params.version }} to ${{ params.targets.join(", ") }}?
      ${{ steps.changes.join("\n") }}
    timeout: 3d
  - id: tag
    shell: git tag -- ${{ params.version }} ${{ steps.commit }}
  # One target at a time: a failure in staging keeps the release out of production.
  - id: deploy
    each: params.targets
    as: target
    steps:
      - id: request
        http:
          method: POST
          url: ${{ params.deploy_url }}
          headers: { Authorization: "Bearer ${{ secrets.DEPLOY_TOKEN }}" }
          json:
            target: ${{ target }}
            commit: ${{ steps.commit }}
            callback: ${{ callbacks.deployed.url }}
      - id: deployed
        wait: { outcomes: [ok, failed] }
        timeout: 2h
result:
  version: ${{ params.version }}
  commit: ${{ steps.commit }}
  approved_by: ${{ steps.approval.by }}
  changes: ${{ steps.changes }}
