# holdfast run examples/demo/hello.yaml -i who=Ada
name: hello
params:
  who: { type: string, default: world }
steps:
  - id: system
    shell: uname -s
  - id: greet
    shell: printf 'Hello, %s, from %s.' ${{ params.who }} ${{ steps.system }}
