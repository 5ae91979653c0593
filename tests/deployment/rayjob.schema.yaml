# The part of KubeRay's ray.io/v1 RayJob that rayjob.yaml may use. Pods are checked against Kubernetes' schemas.
$defs:
  count: {type: integer, minimum: 0}
  parameters: {type: object, additionalProperties: {type: string}}
type: object
additionalProperties: false
required: [apiVersion, kind, metadata, spec]
properties:
  apiVersion: {const: ray.io/v1}
  kind: {const: RayJob}
  metadata: {type: object, required: [name]}
  spec:
    additionalProperties: false
    required: [entrypoint, rayClusterSpec]
    properties:
      entrypoint: {type: string}
      backoffLimit: {$ref: "#/$defs/count"}
      shutdownAfterJobFinishes: {type: boolean}
      ttlSecondsAfterFinished: {$ref: "#/$defs/count"}
      rayClusterSpec:
        additionalProperties: false
        required: [headGroupSpec]
        properties:
          rayVersion: {type: string}
          enableInTreeAutoscaling: {type: boolean}
          authOptions:
            additionalProperties: false
            properties: {mode: {enum: [disabled, token]}}
          autoscalerOptions:
            additionalProperties: false
            properties: {version: {enum: [v1, v2]}, idleTimeoutSeconds: {$ref: "#/$defs/count"}}
          headGroupSpec:
            additionalProperties: false
            required: [template]
            properties: {rayStartParams: {$ref: "#/$defs/parameters"}, template: {type: object}}
          workerGroupSpecs:
            type: array
            items:
              additionalProperties: false
              required: [groupName, minReplicas, maxReplicas, template]
              properties:
                groupName: {type: string}
                replicas: {$ref: "#/$defs/count"}
                minReplicas: {$ref: "#/$defs/count"}
                maxReplicas: {$ref: "#/$defs/count"}
                rayStartParams: {$ref: "#/$defs/parameters"}
                template: {type: object}
