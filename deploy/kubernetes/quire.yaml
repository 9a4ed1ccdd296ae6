# Needs the image of the Dockerfile in your registry, and: kubectl create secret generic quire --from-literal=api-key=KEY
apiVersion: apps/v1
kind: Deployment
metadata:
  name: quire
spec:
  # No `replicas`: the autoscaler owns that number.
  selector:
    matchLabels: { app: quire }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels:
        app: quire
        llm-d.ai/engine-type: quire
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      # The Service below would otherwise set QUIRE_PORT to tcp://ADDRESS:PORT, and quire reads that as --port.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # Above the shutdown delay plus the 30 s of grace.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: quire
          image: quire:0.1.0
          ports:
            - { name: http, containerPort: 8080 }
          resources:
            # The number of threads follows the CPU limit.
            limits: { cpu: "2", memory: 2Gi }
          env:
            - name: CONTAINER_MIB
              valueFrom:
                resourceFieldRef: { resource: limits.memory, divisor: 1Mi }
            # MB for MiB on purpose: that leaves 4.6% of the limit to the kernel's sockets and page tables.
            - { name: QUIRE_MEMORY_LIMIT, value: $(CONTAINER_MIB)MB }
            - { name: QUIRE_SHUTDOWN_DELAY, value: "5" }
            - { name: QUIRE_LOG_FORMAT, value: json }
            - name: QUIRE_API_KEY
              valueFrom:
                secretKeyRef: { name: quire, key: api-key }
          # /health answers while the models download and load, so no start-up probe is needed.
          livenessProbe:
            httpGet: { path: /health, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /ready, port: http }
            periodSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: models, mountPath: /models }
            - { name: uploads, mountPath: /var/tmp }
      volumes:
        # Each new pod downloads the models. A shared ReadWriteMany claim here saves that.
        - { name: models, emptyDir: {} }
        - { name: uploads, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: quire
spec:
  selector: { app: quire }
  ports:
    - { name: http, port: 80, targetPort: http }
