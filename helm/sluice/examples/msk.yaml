# KEDA jobs on Amazon MSK. The pods and KEDA use one IAM role, which must trust both.
image:
  repository: registry.example.com/sluice
settings:
  KAFKA_BROKERS: b-1.shop.abc123.c2.kafka.eu-west-1.amazonaws.com:9098
  KAFKA_SASL_MECHANISM: aws-msk-iam
  TOPICS: orders
  TABLE: shop.orders
secret:
  existing: orders-credentials
serviceAccount:
  annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/orders-loader"}
