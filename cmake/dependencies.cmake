# The libraries that paddock links to, as imported targets.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_search_module(msgpack REQUIRED IMPORTED_TARGET msgpack-c msgpack)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)
pkg_check_modules(crypto REQUIRED IMPORTED_TARGET libcrypto)
pkg_check_modules(ssl REQUIRED IMPORTED_TARGET libssl)
pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(microhttpd REQUIRED IMPORTED_TARGET libmicrohttpd)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Embed)

function(python_config variable name)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import sysconfig; print(sysconfig.get_config_var('${name}') or '')"
                  OUTPUT_VARIABLE value OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} "${value}" PARENT_SCOPE)
endfunction()

# A shared libpython runs Python code 25 to 40% slower than the python binary does. The static one matches it,
# so it is used wherever it exists and links.
python_config(python_library_folder LIBDIR)
python_config(python_config_folder LIBPL)
python_config(python_module_libraries MODLIBS)
find_file(PADDOCK_STATIC_PYTHON libpython${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}.a
          PATHS ${python_config_folder} ${python_library_folder} NO_DEFAULT_PATH)
if(PADDOCK_STATIC_PYTHON)
  string(REGEX MATCHALL "(^| )-l[^ ]+" python_module_libraries "${python_module_libraries}")
  list(TRANSFORM python_module_libraries STRIP)
  # Debian's archive is not position-independent. conda-forge's holds another compiler's LTO data, and names a
  # function that glibc has since dropped. It did nothing, and repr(1.0) calls it, so a harmless one stands in.
  set(static_python -no-pie -fno-lto -Wl,--defsym=__warn_memset_zero_len=Py_IsInitialized
      -Wl,--whole-archive ${PADDOCK_STATIC_PYTHON} -Wl,--no-whole-archive ${python_module_libraries} -lm)
  include(CheckLinkerFlag)
  check_linker_flag(C -Wl,--no-warnings PADDOCK_QUIET_LINKER) # it would warn of that function
  if(PADDOCK_QUIET_LINKER)
    list(APPEND static_python -Wl,--no-warnings)
  endif()
  include(CheckCSourceCompiles)
  set(CMAKE_REQUIRED_LIBRARIES ${static_python})
  check_c_source_compiles("void Py_Initialize(void); int main(void) { Py_Initialize(); }" PADDOCK_STATIC_PYTHON_LINKS)
  unset(CMAKE_REQUIRED_LIBRARIES)
endif()

add_library(embedded_python INTERFACE)
target_include_directories(embedded_python SYSTEM INTERFACE ${Python_INCLUDE_DIRS})
if(PADDOCK_STATIC_PYTHON_LINKS)
  target_link_libraries(embedded_python INTERFACE ${static_python})
else()
  target_link_libraries(embedded_python INTERFACE Python::Python)
endif()
