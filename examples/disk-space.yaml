# yaml-language-server: $schema=../schemas/pipeline.schema.json
# It needs no params and nothing installed, and is meant for a schedule.
description: Measure a disk, say how much it has filled since the last run, and warn once when it passes a limit.
params:
  path: { type: string, default: / }
  warn_percent: { type: integer, default: 90 }
steps:
  - id: disk
    shell: |
      set -e
      table=$(df -Pk -- ${{ params.path }})
      printf '%s\n' "$table" | awk 'NR == 2 {
        for (i = 5; $i !~ /%$/; i++);
        printf "{\"used_mb\": %d, \"free_mb\": %d, \"percent\": %d}", $(i - 2) / 1024, $(i - 1) / 1024, $i
      }'
    parse: json
    idempotent: true
  - id: before
    tool: gc.recall
    with: { key: "disk-space ${{ params.path }}" }
  - id: is_full
    set: ${{ steps.disk.percent >= params.warn_percent }}
  - if: steps.is_full && (steps.before == null || !steps.before.was_full)
    tool: gc.notify
    with:
      message: ${{ params.path }} is ${{ steps.disk.percent }}% full, with ${{ steps.disk.free_mb }} MB left.
  - tool: gc.retain
    with:
      key: disk-space ${{ params.path }}
      value: { used_mb: "${{ steps.disk.used_mb }}", was_full: "${{ steps.is_full }}" }
result:
  percent: ${{ steps.disk.percent }}
  free_mb: ${{ steps.disk.free_mb }}
  grown_mb: "${{ steps.before == null ? null : steps.disk.used_mb - steps.before.used_mb }}"
