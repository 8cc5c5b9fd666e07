package main

import (
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
)

func copyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "copy FILE|DIR",
		Short: "Copy this program, to install it as Argo's plugin",
		Long: `Copy this program to a file, or into a folder as rollout-xds.

The image has no shell, so an init container uses this to hand the plugin to Argo's controller.`,
		Example: "  rollout-xds copy /opt/rollout-xds/rollout-xds",
		Args:    cobra.ExactArgs(1),
		RunE:    func(_ *cobra.Command, args []string) error { return copySelf(args[0]) },
	}
}

func copySelf(target string) error {
	if namesFolder(target) {
		target = filepath.Join(target, "rollout-xds")
	}
	path, err := os.Executable()
	if err != nil {
		return err
	}
	self, err := os.Open(path)
	if err != nil {
		return err
	}
	defer self.Close()
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	// Argo's container may run as another user, whatever the umask here.
	out, err := renameio.NewPendingFile(target,
		renameio.WithTempDir(filepath.Dir(target)),
		renameio.WithStaticPermissions(0o755))
	if err != nil {
		return err
	}
	defer func() { _ = out.Cleanup() }()
	if _, err := io.Copy(out, self); err != nil {
		return err
	}
	return out.CloseAtomicallyReplace()
}

// namesFolder reports whether a path ends in a separator, or is that of an existing folder.
func namesFolder(path string) bool {
	if path != "" && os.IsPathSeparator(path[len(path)-1]) {
		return true
	}
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
