# Packs a folder, checksums the archive, and waits for an outside service to vouch for it. `npm run demo` runs it.
schemaVersion: 1
workflow:
  key: demo.release
  name: Pack a folder and have it audited
  version: 1.0.0
  inputs:
    folder: { type: string, required: true, description: What to pack }
    inbox: { type: string, required: true, description: The folder that the auditor takes its work from }
  outputs:
    sha256: { type: string, required: true }
    files: { type: integer, required: true }
    bytes: { type: integer, required: true }
  outputMappings:
    sha256: ${steps.checksum.outputs.sha256}
    files: ${steps.audit.outputs.files}
    bytes: ${steps.audit.outputs.bytes}
  steps:
    - key: pack
      name: Pack the folder
      kind: tool
      tool: { id: command, action: run }
      idempotent: true
      inputs:
        command: tar -czf ${workflow.inputs.inbox}/release.tgz -C ${workflow.inputs.folder} .
    - key: checksum
      name: Checksum the archive
      needs: [pack]
      kind: tool
      tool: { id: command, action: run }
      idempotent: true
      inputs:
        cwd: ${workflow.inputs.inbox}
        command: |
          set -e
          sum=$(sha256sum release.tgz 2>/dev/null || shasum -a 256 release.tgz)
          printf %s "${sum%% *}"
      outputs: { sha256: $.normalized.stdout }
    - key: request
      name: Ask for an audit
      needs: [checksum]
      kind: tool
      tool: { id: command, action: run }
      idempotent: true
      inputs:
        cwd: ${workflow.inputs.inbox}
        command: printf %s "$REPLY_TO" > reply-to
        env: { REPLY_TO: "${callbacks.audit.url}" }
    - key: audit
      name: Wait for the auditor
      needs: [request]
      kind: await_condition
      timeoutSeconds: 3600
      waitsFor: { kind: workflow_input, expected: [audited] }
      outputs:
        sha256: $.normalized.input.payload.sha256
        files: $.normalized.input.payload.files
        bytes: $.normalized.input.payload.bytes
    - key: compare
      name: Check that the auditor saw the same archive
      needs: [audit]
      kind: condition
      checks:
        - kind: expression
          test: steps.audit.outputs.sha256 == steps.checksum.outputs.sha256
      onFailure: { action: block }
