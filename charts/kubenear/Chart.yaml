apiVersion: v2
name: kubenear
description: A Kubernetes scheduler that knows the network
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
