# A Prefect worker that starts a GPU job for each flow run: docs/cluster.md.
# It needs the secret `coa`, and opens no port.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: coa-workspace}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 500Gi}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: coa-worker}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: coa-worker}
rules:
  - {apiGroups: [""], resources: [pods, pods/log, pods/status, events], verbs: [get, list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [create, delete, get, list, patch, update, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: coa-worker}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: coa-worker}
subjects: [{kind: ServiceAccount, name: coa-worker}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coa-worker}
spec:
  replicas: 1
  selector: {matchLabels: {app: coa-worker}}
  template:
    metadata: {labels: {app: coa-worker}}
    spec:
      serviceAccountName: coa-worker
      securityContext: {runAsNonRoot: true, runAsUser: 1000}
      containers:
        - name: worker
          image: prefecthq/prefect:3-python3.11-kubernetes
          args: [prefect, worker, start, --pool, coa-kubernetes, --type, kubernetes]
          envFrom: [{secretRef: {name: coa}}]
          env:
            - {name: DO_NOT_TRACK, value: "1"}
            - {name: PREFECT_HOME, value: /tmp/prefect}
            - {name: PREFECT_INTEGRATIONS_KUBERNETES_CLUSTER_UID, value: coa}
            - name: PREFECT_INTEGRATIONS_KUBERNETES_OBSERVER_NAMESPACES
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          resources: {requests: {cpu: 100m, memory: 512Mi}}
