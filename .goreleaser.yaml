version: 2
project_name: lsnflow

builds:
  - main: ./cmd/lsnflow
    env: [CGO_ENABLED=0]
    goos: [linux, windows, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/lsnflow/lsnflow/internal/version.release=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files: [LICENSE, README.md, SECURITY.md, "docs/**/*"]

checksum:
  name_template: checksums.txt

release:
  draft: true
