# yaml-language-server: $schema=../schemas/pipeline.schema.json
# Webhooks get lost and polling is slow, so this does both. It needs the secret EXPORT_TOKEN.
description: Order an export, wait for its webhook or a poll, and delete the job if the run does not complete.
params:
  api: { type: string, required: true, description: The base URL of the export service. }
  dataset: { type: string, required: true }
  poll_every: { type: string, default: 1m }
steps:
  - id: job
    http:
      method: POST
      url: ${{ params.api }}/exports
      headers: &auth { Authorization: "Bearer ${{ secrets.EXPORT_TOKEN }}" }
      json: { dataset: "${{ params.dataset }}", webhook: "${{ callbacks.webhook.url }}" }
  - id: finished
    first: true
    timeout: 6h
    parallel:
      - id: webhook
        wait: { when: 'payload.state in ["done", "failed"]' }
      - id: polling
        repeat: 1000
        every: ${{ params.poll_every }}
        until: steps.poll.body.state in ["done", "failed"]
        steps:
          - id: poll
            http: { url: "${{ params.api }}/exports/${{ steps.job.body.id }}", headers: *auth }
            retry: 5
  - id: export
    set: "${{ steps.webhook != null ? steps.webhook.payload : steps.polling.body }}"
  - if: steps.export.state == "failed"
    fail: "The export failed: ${{ steps.export }}"
result: ${{ steps.export.download_url }}
finally:
  - id: delete_job
    if: run.status != "completed" && steps.job != null
    http: { method: DELETE, url: "${{ params.api }}/exports/${{ steps.job.body.id }}", headers: *auth }
    retry: 5
