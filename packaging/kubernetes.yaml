# Workers that KEDA scales with the queue's depth. See docs/operations.md for what to change.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: paddock-worker
spec:
  selector:
    matchLabels: {app: paddock-worker}
  template:
    metadata:
      labels: {app: paddock-worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9100"}
    spec:
      terminationGracePeriodSeconds: 315
      automountServiceAccountToken: false
      # A Service whose name starts with paddock would otherwise add PADDOCK_ variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: paddock:0.2.0
          args: [worker, --http, "0.0.0.0:9100", --slots, "2", --cache-mb, "1536", --grace, "300"]
          env:
            - name: PADDOCK_REDIS
              valueFrom:
                secretKeyRef: {name: paddock, key: redis-url}
          ports:
            - {name: http, containerPort: 9100}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          resources:
            requests: {cpu: "2", memory: 7Gi}
            limits: {memory: 7Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: frames, mountPath: /dev/shm}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: frames
          emptyDir: {medium: Memory, sizeLimit: 2Gi}
        - name: scratch
          emptyDir: {}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: paddock-worker
spec:
  scaleTargetRef: {name: paddock-worker}
  minReplicaCount: 1
  maxReplicaCount: 20
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        query: max(paddock_queue_depth{queue="default"}) + max(paddock_queue_running{queue="default"})
        threshold: "2"
        # No series means that nothing is scraped, which is no reason to scale down.
        ignoreNullValues: "false"
