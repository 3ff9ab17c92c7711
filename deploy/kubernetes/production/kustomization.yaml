# For Kafka and PostgreSQL outside the namespace. Edit the lines marked "change", and hubbub.toml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: hubbub
resources: [../base, network-policy.yaml]
# components: [../operator, ../extracts] # either is optional; see docs/operations.md

images:
  - { name: hubbub, newName: hubbub, newTag: 0.2.0 } # change: where you pushed the image

replicas:
  - { name: hubbub-query, count: 2 }

configMapGenerator:
  - name: hubbub-files
    behavior: merge
    files: [hubbub.toml]
  - name: hubbub-variables
    behavior: merge
    literals: # change: the hosts and the users
      - HUBBUB_KAFKA__SERVERS=kafka.example.com:9093
      - HUBBUB_KAFKA__CA_FILE=/etc/hubbub-ca/ca.crt
      - HUBBUB_KAFKA__SASL__MECHANISM=SCRAM-SHA-512
      - HUBBUB_KAFKA__SASL__USERNAME=hubbub
      - HUBBUB_STORE=postgresql://hubbub@postgresql.example.com:5432/hubbub
      - PGSSLMODE=verify-full
      - PGSSLROOTCERT=/etc/hubbub-ca/ca.crt

patches:
  - { path: credentials.yaml, target: { kind: Deployment|Job } }
