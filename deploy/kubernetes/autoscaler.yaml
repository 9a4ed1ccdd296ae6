# Needs KEDA, and a Prometheus that scrapes the pods.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: quire
spec:
  scaleTargetRef: { name: quire }
  # Not zero: the queue is inside quire, so with no replica nothing would be seen waiting.
  minReplicaCount: 1
  maxReplicaCount: 8
  triggers:
    # One replica for every five waiting requests.
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        query: sum(quire_requests_waiting)
        threshold: "5"
    # An empty queue alone would scale down replicas that are busy.
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        query: sum(quire_requests_running)
        threshold: "16"
