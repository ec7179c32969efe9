apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: topologymatrices.scheduler.topology
spec:
  group: scheduler.topology
  scope: Cluster
  names:
    kind: TopologyMatrix
    plural: topologymatrices
    singular: topologymatrix
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Version, type: string, jsonPath: .spec.version}
        - {name: Accepted, type: string, jsonPath: '.status.conditions[?(@.type=="Accepted")].status'}
        - {name: Active, type: string, jsonPath: .status.activeVersion}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Distances between zones, racks and switches. kubenear uses the one named default.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              # A misspelt key is pruned without a word, which would leave a matrix that says nothing.
              anyOf:
                - required: [distances]
                - required: [levels]
              properties:
                version:
                  description: Any text. It is reported with each decision.
                  type: string
                levels:
                  description: Node label keys, widest first. They replace the default levels.
                  type: array
                  minItems: 1
                  items: {type: string}
                paths:
                  description: Whether unlisted pairs are shortest paths. By default they are for hop_count only.
                  type: boolean
                distances:
                  type: array
                  minItems: 1
                  items:
                    type: object
                    required: [source, target, distance]
                    properties:
                      source: {type: string, minLength: 1}
                      target: {type: string, minLength: 1}
                      distance: {type: number, minimum: 0}
                      metric_type:
                        description: Any name; hop_count if absent.
                        type: string
            status:
              description: Written by `kubenear run`.
              type: object
              properties:
                observedGeneration: {type: integer}
                activeVersion:
                  description: The version of the matrix in force, which is an earlier one while this is not valid.
                  type: string
                warnings:
                  description: Names that fitted several domains when the matrix was read.
                  type: array
                  items: {type: string}
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer}
                      lastTransitionTime: {type: string, format: date-time}
