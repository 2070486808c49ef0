/* The part of a BOINC client that must be a Windows process: it owns the named shared memory,
   starts the task, and is the process whose death the task watches for. The memory is backed by
   the file boinc_mmap_file, so that the Linux side can use it too.

   Usage: wine_client NAME COMMAND_LINE. It prints its process id, then obeys one letter at a
   time: (g)o, (k)ill, (f)reeze, (t)haw, (d)ie. When the task ends it prints the exit status. */
#include <stdio.h>
#include <windows.h>

LONG NTAPI NtSuspendProcess(HANDLE);
LONG NTAPI NtResumeProcess(HANDLE);

static PROCESS_INFORMATION task;

static DWORD WINAPI report_exit(void *unused) {
    DWORD status;
    WaitForSingleObject(task.hProcess, INFINITE);
    GetExitCodeProcess(task.hProcess, &status);
    printf("%ld\n", (long)status);
    fflush(stdout);
    ExitProcess(0);
}

int wmain(int count, wchar_t **arguments) {
    STARTUPINFOW startup = {sizeof startup};
    HANDLE file = CreateFileW(L"boinc_mmap_file", GENERIC_READ | GENERIC_WRITE,
                              FILE_SHARE_READ | FILE_SHARE_WRITE, NULL, OPEN_EXISTING, 0, NULL);
    if (count != 3) return 2;
    if (file != INVALID_HANDLE_VALUE) CreateFileMappingW(file, NULL, PAGE_READWRITE, 0, 0, arguments[1]);
    printf("%lu\n", GetCurrentProcessId());
    fflush(stdout);
    for (;;) {
        switch (getchar()) {
        case 'g':
            if (!CreateProcessW(NULL, arguments[2], NULL, NULL, FALSE,
                                BELOW_NORMAL_PRIORITY_CLASS | CREATE_NO_WINDOW, NULL, NULL, &startup, &task)) {
                return 1;
            }
            SetPriorityClass(task.hProcess, BELOW_NORMAL_PRIORITY_CLASS);
            CreateThread(NULL, 0, report_exit, NULL, 0, NULL);
            break;
        case 'k': TerminateProcess(task.hProcess, 137); break;
        case 'f': NtSuspendProcess(task.hProcess); break;
        case 't': NtResumeProcess(task.hProcess); break;
        default: ExitProcess(0);
        }
    }
}
