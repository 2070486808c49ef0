/* Carries a task's variables to a command of the user's, exactly, which Wine's own start would not.

   As a task, with no argument, it saves its variables and waits to be ended. With
   --boincpack-run and a command, it runs that command with the saved variables. */
#include <stdio.h>
#include <wchar.h>
#include <windows.h>

#define SAVED L"boincpack-variables"
#define RUN L" --boincpack-run "

static int save(void) {
    wchar_t *block = GetEnvironmentStringsW(), *end = block;
    FILE *file = _wfopen(SAVED L".new", L"wb");
    while (*end) end += wcslen(end) + 1;
    if (!file || !fwrite(block, sizeof *block, end + 1 - block, file) || fclose(file)) return 1;
    if (!MoveFileW(SAVED L".new", SAVED)) return 1;
    Sleep(INFINITE);
    return 0;
}

static int run(wchar_t *command) {
    static wchar_t block[1 << 19];
    STARTUPINFOW startup = {sizeof startup};
    PROCESS_INFORMATION process;
    DWORD status;
    FILE *file = _wfopen(SAVED, L"rb");
    if (!file || !fread(block, sizeof *block, ARRAYSIZE(block) - 2, file) || fclose(file)) return 1;
    /* A program is looked for on the path of the process that starts it. */
    for (wchar_t *entry = block; *entry; entry += wcslen(entry) + 1) {
        if (!_wcsnicmp(entry, L"PATH=", 5)) SetEnvironmentVariableW(L"PATH", entry + 5);
    }
    if (!CreateProcessW(NULL, command, NULL, NULL, TRUE, CREATE_UNICODE_ENVIRONMENT, block, NULL, &startup, &process)) {
        fprintf(stderr, "error: cannot start %ls (Windows error %lu); check its name\n", command, GetLastError());
        return 127;
    }
    /* Ctrl-C is for the command. */
    SetConsoleCtrlHandler(NULL, TRUE);
    WaitForSingleObject(process.hProcess, INFINITE);
    GetExitCodeProcess(process.hProcess, &status);
    return status;
}

int wmain(void) {
    wchar_t *flag = wcsstr(GetCommandLineW(), RUN);
    return flag ? run(flag + wcslen(RUN)) : save();
}
