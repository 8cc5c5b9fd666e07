package watch

import (
	"errors"
	"os"
	"syscall"
)

// writerOf finds out by asking for a read lease, which the kernel refuses while anyone has the file
// open for writing. Only a file's owner may ask, and not on every file system.
func writerOf(f *os.File) writer {
	_, _, errno := syscall.Syscall(syscall.SYS_FCNTL, f.Fd(), syscall.F_SETLEASE, syscall.F_RDLCK)
	switch {
	case errno == 0:
		_, _, _ = syscall.Syscall(syscall.SYS_FCNTL, f.Fd(), syscall.F_SETLEASE, syscall.F_UNLCK)
		return writerNone
	case errors.Is(errno, syscall.EAGAIN) && !remote(f):
		return writerActive
	}
	return writerUnknown
}

// remote is true on NFS and SMB, which refuse a lease whenever the server has granted none.
func remote(f *os.File) bool {
	const nfs, cifs, smb2 = 0x6969, 0xff534d42, 0xfe534d42
	var stat syscall.Statfs_t
	err := syscall.Fstatfs(int(f.Fd()), &stat)
	kind := uint32(stat.Type)
	return err != nil || kind == nfs || kind == cifs || kind == smb2
}
