schemaVersion: "1.0"
workflow:
  key: garden.season.plant-beds
  name: Plant the beds
  version: 2.1.0
  description: Uses the fields that the documented examples leave out.
  pack: garden
  source: { kind: capability, capabilityKey: garden.workflow.plant-beds }
  start: { mode: manual }
  maxConcurrent: 2
  inputs:
    beds: { type: array, required: true, description: One entry for each bed. }
    ask: { type: boolean, default: true }
    größe: { type: object }
  outputs:
    report: { type: object, required: true, default: {} }
  outputMappings:
    report: { first: "${steps.sow.outputs.children[0].outputs.count}", size: ["${workflow.inputs.größe.m2}"] }
  steps:
    - key: soil
      name: Test the soil
      kind: tool
      tool: &probe
        id: garden.user.probe
        action: measure
        revision: 1.0.0
        contentHash: sha256:abc
        inputSchema:
          type: object
          required: [depth]
          properties: { depth: { $ref: "#/$defs/cm" } }
          $defs: { cm: { type: integer } }
        outputSchema: true
      cwd: "${runtime.projectKey}"
      inputs: { depth: 20 }
      outputs: { ph: $.normalized.data.ph }
      retry: { maxAttempts: 1 }
    - { key: subsoil, name: Test deeper, kind: tool, tool: *probe, inputs: { depth: "${runtime.attempt}" } }
    - {
        key: id,
        name: Name the plan,
        kind: tool,
        tool: { id: pm_generate_ulid, action: call },
        outputs: { id: $.raw.ulid },
      }
    - { key: seeds, name: List seeds, kind: tool, tool: { id: shed.stock, action: list }, idempotent: true }
    - key: designer
      name: Start the designer
      kind: session
      session:
        action: launch_prompt
        agentId: designer
        provider: local
        capabilityKeys: [garden.layout]
        role: auditor
        prompt: Lay out the beds.
        additionalInstructions: Be brief.
        worktree: { disabled: false, projectKey: garden, repoId: main, branchPrefix: beds/ }
        config: { keepAliveMs: 0 }
        maxRuntimeSeconds: 900
      detached: true
    - key: design
      name: Wait for the layout
      kind: await_condition
      needs: [designer]
      waitsFor:
        kind: workflow_input
        expected: [completed]
        sourceSessionUlid: ${steps.designer.outputs.session.sessionUlid}
        sourceTurnClientRequestId: ${steps.designer.outputs.input.turnClientRequestId}
    - key: revise
      name: Revise the layout
      kind: session
      needs: [design]
      session:
        action: input
        sessionUlid: &designer ${steps.designer.outputs.session.sessionUlid}
        expectAgentHandle: designer
        prompt: "Pass ${runtime.loop.currentPass}: ${runtime.loop.previous.outputs.answers}"
      waitsFor: { kind: workflow_input, expected: [sure, unsure] }
      gates:
        - key: receipt
          kind: session_output
          source: { event: final_agent_message, sessionUlid: *designer }
          extract: { format: json, path: $.state }
          outcomes: { yes: sure, no: unsure }
          onInvalid: { action: block }
          payload: { includeParsed: true }
      outputs: { state: $.normalized.input.outcome, questions: $.normalized.input.payload.gate.parsed.questions }
    - key: ask
      name: Ask the gardener
      kind: human_gate
      needs: [revise]
      humanGate:
        { prompt: Questions, enabled: "${workflow.inputs.ask}", questions: "${steps.revise.outputs.questions}" }
      waitsFor: { kind: workflow_input, expected: [answered], authorizedHandles: ["@gardener"] }
      outputs: { answers: $.normalized.input.payload.answers, asked: $.normalized.input.questions }
    - key: settled
      name: Repeat until sure
      kind: condition
      needs: [ask]
      checks: [{ kind: value_equals, value: "${steps.revise.outputs.state}", equals: sure, domain: [sure, unsure] }]
      outputs: { answers: "${steps.ask.outputs.answers}" }
      onFailure: { action: loop_back, to: revise, max: 3 }
    - key: second_look
      name: Review the layout
      kind: review
      needs: [settled]
      review:
        { action: launch_reviewer, agentHandle: neighbour, reviewId: r, assignmentId: a, sourceSessionUlid: *designer }
      waitsFor: { kind: workflow_input, expected: [review_approved, review_changes_requested] }
    - key: propose
      name: Propose the layout
      kind: human_gate
      needs: [second_look]
      timeoutSeconds: 3600
      humanGate:
        prompt: Publish it?
        approvalText: Publish
        rejectionText: Keep
        references: [{ kind: url, target: "https://garden.example/beds", label: Beds }]
        preview: { documents: [{ key: map, label: Map, path: map.md, sourceSessionUlid: *designer }] }
        feedback: { sourceSessionUlid: *designer, taskKey: "${runtime.taskKey}", reviewId: r }
        pullRequestProposal:
          repository: { owner: garden, name: beds }
          remoteName: origin
          baseBranch: main
          headBranch: spring
          headSha: abc
          writerSessionUlid: *designer
          evidenceDigest: def
          evidence: { runUlid: "${runtime.rootRunUlid}", stepRunUlid: s }
          initial: { title: Spring, body: "", draftFrom: "${workflow.inputs.ask}" }
      waitsFor: { kind: workflow_input, expected: [approved, rejected], authorizedHandles: ["${runtime.actor}"] }
      onFailure: { action: fail }
    - { key: thaw, name: Wait for spring, kind: sleep, until: 2030-03-20T09:00:00+01:00 }
    - key: sow
      name: Sow each bed
      kind: subworkflow
      needs: [propose, thaw, soil]
      when:
        - { kind: array_unique_nonempty_strings, value: "${workflow.inputs.beds}" }
        - { kind: array_permutation_equals, value: "${workflow.inputs.beds}", expected: [north, south] }
        - { kind: value_in, value: "${steps.soil.outputs.ph}", allowed: [6, 7, "${workflow.inputs.größe.ph}"] }
        - { kind: value_equals, value: "${workflow.inputs.größe.frost}", equals: null, allowNull: true }
      workflow: { key: garden.bed.sow, version: 1.0.0 }
      forEach: { items: "${workflow.inputs.beds}", itemName: bed, maxConcurrent: 4 }
    - {
        key: water,
        name: Keep watering,
        kind: subworkflow,
        workflow: { key: garden.water, version: 1.0.0 },
        detached: true,
      }
