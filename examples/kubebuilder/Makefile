# What to add to, or change in, the Makefile that Kubebuilder wrote.
VERSION ?= 1.0.0
CONVERSION_IMG ?= registry.example.com/shop-conversion:$(VERSION)
TEST ?= go test ./...

.PHONY: conversion build-installer test

conversion:
	crdbridge verify conversion --strict
	crdbridge package conversion --out config/crdbridge --image $(CONVERSION_IMG) --release $(VERSION)

build-installer: conversion
	mkdir -p dist
	kubectl kustomize config/default > dist/install.yaml

# envtest then uses the apiserver that `crdbridge dev` starts, which has the CRDs and their conversions.
test:
	USE_EXISTING_CLUSTER=true crdbridge dev conversion -- $(TEST)
