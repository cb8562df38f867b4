# Written by `make manifests`. Edit the chart instead.
---
# Source: crdbridge/templates/disruption-budget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "the-name"
  namespace: "default"
  labels:
    app.kubernetes.io/name: crdbridge
    crdbridge/name: "the-name"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: crdbridge
      crdbridge/name: "the-name"
      app.kubernetes.io/component: webhook

---
# Source: crdbridge/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "the-name"
  namespace: "default"
  labels:
    app.kubernetes.io/name: crdbridge
    crdbridge/name: "the-name"
---
# Source: crdbridge/templates/configmap.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: the-name-64193d8194
  namespace: "default"
  labels:
    app.kubernetes.io/name: crdbridge
    crdbridge/name: "the-name"
  # The old ReplicaSet needs its own files for as long as a rollout lasts.
  annotations:
    argocd.argoproj.io/sync-options: PruneLast=true
    helm.sh/resource-policy: keep
immutable: true
data:
  "the-file": "text"

---
# Source: crdbridge/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: crdbridge:default:the-name
  labels:
    app.kubernetes.io/name: crdbridge
    crdbridge/name: "the-name"
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: ["the-plural.the.group"]
    verbs: [get, list, watch]
  # Crossplane copies an XRD's spec.conversion to its CRDs.
  - apiGroups: [apiextensions.crossplane.io]
    resources: [compositeresourcedefinitions]
    resourceNames: ["the-plural.the.group"]
    verbs: [get, patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions/status]
    resourceNames: ["the-plural.the.group"]
    verbs: [patch]
  # Whoever may edit it can widen it to any resource. Some clusters ask for `delete` to set an owner.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [crdbridge.default.the-name]
    verbs: [get, list, watch, patch, delete]
  # What names a version that a release withdraws.
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
      - mutatingadmissionpolicies
      - mutatingadmissionpolicybindings
      - validatingwebhookconfigurations
      - mutatingwebhookconfigurations
    verbs: [list]
  - apiGroups: [autoscaling, autoscaling.k8s.io, keda.sh]
    resources: [horizontalpodautoscalers, verticalpodautoscalers, scaledobjects]
    verbs: [list]
  - apiGroups: ["the.group"]
    resources: ["the-plural"]
    verbs: [get, list, patch]
---
# Source: crdbridge/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: crdbridge:default:the-name
  labels:
    app.kubernetes.io/name: crdbridge
    crdbridge/name: "the-name"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: crdbridge:default:the-name
subjects:
  - kind: ServiceAccount
    name: "the-name"
    namespace: "default"

---
# Source: crdbridge/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "the-name"
  namespace: "default"
  labels:
    app.kubernetes.io/name: crdbridge
    crdbridge/name: "the-name"
rules:
  # With resourceNames, `create` admits a server-side apply of that name and no POST.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [the-name-tls]
    verbs: [get, list, watch, create, patch, update]
  # Each replica's Lease has a random name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # The namespace owns the webhook configuration, which takes its uid. A Role reaches no other namespace.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
---
# Source: crdbridge/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "the-name"
  namespace: "default"
  labels:
    app.kubernetes.io/name: crdbridge
    crdbridge/name: "the-name"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "the-name"
subjects:
  - kind: ServiceAccount
    name: "the-name"
    namespace: "default"
---
# Source: crdbridge/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: "the-name"
  namespace: "default"
  labels:
    app.kubernetes.io/name: crdbridge
    crdbridge/name: "the-name"
spec:
  selector:
    app.kubernetes.io/name: crdbridge
    crdbridge/name: "the-name"
    app.kubernetes.io/component: webhook
  ports:
    - name: webhook
      port: 443
      targetPort: webhook
    - name: admin
      port: 8080
      targetPort: admin

---
# Source: crdbridge/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "the-name"
  namespace: "default"
  labels:
    app.kubernetes.io/name: crdbridge
    crdbridge/name: "the-name"
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: crdbridge
      crdbridge/name: "the-name"
      app.kubernetes.io/component: webhook
  template:
    metadata:
      labels:
        app.kubernetes.io/name: crdbridge
        crdbridge/name: "the-name"
        app.kubernetes.io/component: webhook
    spec:
      serviceAccountName: "the-name"
      # The kubelet's variables for a Service named crdbridge-... would be read as flags.
      enableServiceLinks: false
      securityContext: {"runAsNonRoot":true,"seccompProfile":{"type":"RuntimeDefault"}}
      # The drain, then the 30 s that the apiserver allows a last review.
      terminationGracePeriodSeconds: 50
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: crdbridge
              crdbridge/name: "the-name"
              app.kubernetes.io/component: webhook
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: crdbridge
              crdbridge/name: "the-name"
              app.kubernetes.io/component: webhook
      containers:
        - name: crdbridge
          image: "the-image:the-tag"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {"limits":{"memory":"1280Mi"},"requests":{"cpu":"100m","memory":"256Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          command: [crdbridge]
          args:
            - serve
            - "the-app"
            - --name=the-name
            - --namespace=default
            - --release=0.0.0
            - --crds=observe
            - --service=default/the-name:443
            - "--host=0.0.0.0"
            - --port=10250
            - --admin-port=8080
            - --drain=15s
            - --migrate
            - --settle=60s
          ports:
            - name: webhook
              containerPort: 10250
            - name: admin
              containerPort: 8080
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          # Patient, since the probes share one interpreter with the converters.
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 3
            timeoutSeconds: 10
          volumeMounts: [{"mountPath":"/etc/crdbridge","name":"files","readOnly":true}]
      volumes: [{"configMap":{"name":"the-name-64193d8194"},"name":"files"}]

---
# Source: crdbridge/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: crdbridge.default.the-name
  labels:
    app.kubernetes.io/name: crdbridge
    crdbridge/name: "the-name"
