# Set the image and the settings, then follow docs/operate/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [producer.yaml, consumer.yaml]

images:
  - name: lsnflow
    newName: registry.example.com/lsnflow
    newTag: dev

# A change of settings gives the ConfigMap a new name, and so restarts the workers.
configMapGenerator:
  - name: lsnflow
    literals:
      - LSNFLOW_KAFKA_BROKERS=kafka:9092
      # - LSNFLOW_KAFKA_TLS=true    (a Kafka login needs it, and a registry login needs https)
      - LSNFLOW_REGISTRY_URL=http://registry:8081
      - LSNFLOW_HTTP_ADDR=:8080
      - LSNFLOW_LOG_FORMAT=json
