# yaml-language-server: $schema=../schemas/pipeline.schema.json
description: Check every URL, eight at a time. Report up to three broken ones, and fail if there are more.
params:
  urls: { type: list<string>, required: true }
steps:
  - id: fetch
    each: params.urls
    as: url
    concurrency: 8
    max_failures: 3
    steps:
      - id: page
        http: { method: HEAD, url: "${{ url }}" }
        timeout: 20s
        retry: 2
  - id: broken
    set: '${{ meta.fetch.failures.map(f, {"url": params.urls[f.index], "error": f.error.message}) }}'
  - if: size(steps.broken) > 0
    tool: gc.notify
    with:
      message: 'Broken links: ${{ steps.broken.map(b, b.url).join(", ") }}'
result:
  checked: ${{ size(params.urls) }}
  broken: ${{ steps.broken }}
