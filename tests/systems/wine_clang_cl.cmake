# clang-cl and lld-link, as Visual Studio has them, with Wine's headers and libraries in place of
# Microsoft's.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
execute_process(COMMAND llvm-config --bindir OUTPUT_VARIABLE llvm OUTPUT_STRIP_TRAILING_WHITESPACE)
set(CMAKE_C_COMPILER "${llvm}/clang-cl")

set(headers /usr/include/wine/wine)
set(CMAKE_C_FLAGS_INIT "/imsvc ${headers}/msvcrt /imsvc ${headers}/windows /D_UCRT /GS- /W3 /WX")

set(stem /usr/lib/x86_64-linux-gnu/wine/x86_64-windows/lib)
set(CMAKE_C_STANDARD_LIBRARIES "${stem}ucrtbase.a ${stem}winecrt0.a ${stem}kernel32.a ${stem}ntdll.a"
    CACHE STRING "")
set(CMAKE_EXE_LINKER_FLAGS_INIT "/manifest:no /nodefaultlib")
set(CMAKE_SHARED_LINKER_FLAGS_INIT "/manifest:no /nodefaultlib /entry:DllMainCRTStartup")
