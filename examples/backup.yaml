# yaml-language-server: $schema=../schemas/pipeline.schema.json
description: Archive a folder, prove that the archive restores, and only then give it its final name.
params:
  folder: { type: string, required: true }
  to: { type: string, required: true, description: The folder that holds the archives. }
steps:
  - id: archive
    set: ${{ params.to }}/backup-${{ run.id }}.tar.gz
  - id: pack
    shell: mkdir -p -- ${{ params.to }} && tar -czf ${{ steps.archive }}.partial -C ${{ params.folder }} .
    timeout: 2h
    idempotent: true
  - id: verify
    shell: |
      set -e
      mkdir -p ${{ run.dir }}/restored
      tar -xzf ${{ steps.archive }}.partial -C ${{ run.dir }}/restored
      diff -rq -- ${{ params.folder }} ${{ run.dir }}/restored >&2
    timeout: 2h
    idempotent: true
  - id: publish
    shell: mv -- ${{ steps.archive }}.partial ${{ steps.archive }}
result: ${{ steps.archive }}
finally:
  - shell: rm -rf -- ${{ run.dir }}/restored ${{ steps.archive }}.partial
    if: steps.archive != null
    idempotent: true
