# Needs the Gateway API Inference Extension, and llm-d-router's endpoint picker behind the Service `quire-picker`, started
# with the config below. Point an HTTPRoute for /v1/chat/completions and /v1/completions at this pool.
apiVersion: inference.networking.k8s.io/v1
kind: InferencePool
metadata:
  name: quire
spec:
  selector:
    matchLabels: { app: quire }
  targetPorts:
    - number: 8080
  endpointPickerRef:
    name: quire-picker
    port: { number: 9002 }
    failureMode: FailOpen
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: quire-picker
data:
  config.yaml: |
    apiVersion: llm-d.ai/v1alpha1
    kind: EndpointPickerConfig
    plugins:
      - type: metrics-data-source
      # For the pods labelled llm-d.ai/engine-type: quire.
      - type: core-metrics-extractor
        parameters:
          engineConfigs:
            - name: quire
              queuedRequestsSpec: quire_requests_waiting
              runningRequestsSpec: quire_requests_running
              kvUsageSpec: quire_kv_usage_ratio
      - type: queue-scorer
      - type: kv-cache-utilization-scorer
      - type: prefix-cache-scorer
    dataLayer:
      sources:
        - pluginRef: metrics-data-source
          extractors:
            - pluginRef: core-metrics-extractor
    schedulingProfiles:
      - name: default
        plugins:
          - pluginRef: queue-scorer
          - pluginRef: kv-cache-utilization-scorer
          - pluginRef: prefix-cache-scorer
