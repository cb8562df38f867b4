# A rules file and its CRD, with no image of your own.
release: 1.0.0
image:
  repository: crdbridge
files:
  rules.yaml: |
    crd: crd.yaml
    steps:
      - between: [v1alpha1, v1]
        rules:
          - move: {from: spec.cronSpec, to: spec.schedule}
  crd.yaml: |
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: reminders.example.com
    spec:
      group: example.com
      scope: Namespaced
      names: {kind: Reminder, plural: reminders}
      versions:
        - name: v1alpha1
          served: true
          storage: false
          schema:
            openAPIV3Schema:
              type: object
              properties:
                spec:
                  type: object
                  properties:
                    cronSpec: {type: string}
        - name: v1
          served: true
          storage: true
          schema:
            openAPIV3Schema:
              type: object
              properties:
                spec:
                  type: object
                  properties:
                    schedule: {type: string}
