#!/bin/sh
# Creates the namespace once the server answers. One that exists keeps its settings.
set -eu
namespace=${TEMPORAL_NAMESPACE:-default}

for _ in $(seq 60); do
  temporal operator namespace describe --namespace "$namespace" >/dev/null 2>&1 && exit 0
  temporal operator namespace create --namespace "$namespace" --retention 2160h || sleep 2
done
echo "Temporal at $TEMPORAL_ADDRESS did not create the namespace $namespace." >&2
exit 1
