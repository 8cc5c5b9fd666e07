version: 2
project_name: rollout-xds
builds:
  - main: ./cmd/rollout-xds
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.release={{ .Tag }}"]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    mod_timestamp: "{{ .CommitTimestamp }}"
archives:
  - formats: [tar.gz]
    name_template: "{{ .ProjectName }}_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    files: [LICENSE, README.md, docs, deploy]
checksum:
  name_template: checksums.txt
release:
  draft: true
