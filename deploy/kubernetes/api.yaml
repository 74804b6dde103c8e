apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: wattfed, app.kubernetes.io/component: api}
  template:
    metadata:
      labels: {app.kubernetes.io/name: wattfed, app.kubernetes.io/component: api}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: api
          image: wattfed
          args: [api]
          envFrom:
            - configMapRef: {name: wattfed}
            - secretRef: {name: wattfed-stores}
          ports:
            - {name: https, containerPort: 8443}
          # HTTPS answers once the coordinator has issued the first certificate.
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
          resources:
            requests: {cpu: 250m, memory: 192Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: scratch, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: api
spec:
  type: LoadBalancer
  # Keeps callers' addresses, which the limit on failed sign-ins goes by.
  externalTrafficPolicy: Local
  selector: {app.kubernetes.io/name: wattfed, app.kubernetes.io/component: api}
  ports:
    - {name: https, port: 8443, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: api
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: wattfed, app.kubernetes.io/component: api}
