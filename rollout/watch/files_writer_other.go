//go:build !linux

package watch

import "os"

func writerOf(*os.File) writer { return writerUnknown }
