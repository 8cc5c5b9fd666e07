# From the repository's top folder: docker build -f deploy/Dockerfile .
FROM --platform=$BUILDPLATFORM docker.io/library/golang:1.26 AS build
WORKDIR /src
ARG TARGETOS TARGETARCH VERSION
COPY . .
# Static, as the same file also runs inside Argo's image and Envoy's.
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOTOOLCHAIN=auto GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags="-s -w -X main.release=$VERSION" -o /rollout-xds ./cmd/rollout-xds

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /rollout-xds /rollout-xds
# A number, so that the kubelet can tell that it is not root.
USER 65532:65532
ENTRYPOINT ["/rollout-xds"]
