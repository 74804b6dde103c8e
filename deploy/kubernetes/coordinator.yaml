apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: coordinator
spec:
  # One is enough: a run resumes from its last round, and agents wait.
  replicas: 1
  serviceName: coordinator
  selector:
    matchLabels: {app.kubernetes.io/name: wattfed, app.kubernetes.io/component: coordinator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: wattfed, app.kubernetes.io/component: coordinator}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: coordinator
          image: wattfed
          args: [server]
          envFrom:
            - configMapRef: {name: wattfed}
            - secretRef: {name: wattfed-stores}
          ports:
            - {name: grpc, containerPort: 50051}
          # It listens only while it holds the database's lock.
          readinessProbe:
            tcpSocket: {port: grpc}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: authority, mountPath: /data}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: scratch, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: authority}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: coordinator
spec:
  type: LoadBalancer
  selector: {app.kubernetes.io/name: wattfed, app.kubernetes.io/component: coordinator}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
