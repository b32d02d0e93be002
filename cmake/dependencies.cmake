# The libraries that paddock links to, as imported targets.

find_package(Threads REQUIRED)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter OPTIONAL_COMPONENTS Development.Embed)

function(python_config variable name)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import sysconfig; print(sysconfig.get_config_var('${name}') or '')"
                  OUTPUT_VARIABLE value OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} "${value}" PARENT_SCOPE)
endfunction()

python_config(python_is_free_threaded Py_GIL_DISABLED)
if(python_is_free_threaded)
  message(FATAL_ERROR "${Python_EXECUTABLE} is a free-threaded Python, which paddock's worker cannot embed. "
                      "Use an ordinary build, such as conda-forge's python-gil. The client alone runs on either.")
endif()

# The interpreter's own prefix comes first. Its modules share the zygote's libcrypto, so a conda Python must not
# be given the system's older one.
python_config(python_prefix prefix)
list(APPEND CMAKE_PREFIX_PATH ${python_prefix})

# All that is missing is named at once.
macro(note_missing debian_package conda_package)
  string(APPEND missing_debian " ${debian_package}")
  string(APPEND missing_conda " ${conda_package}")
endmacro()

macro(find_dependency name debian_package conda_package)
  if(PKG_CONFIG_FOUND)
    pkg_search_module(${name} QUIET IMPORTED_TARGET ${ARGN})
  endif()
  if(NOT ${name}_FOUND)
    note_missing(${debian_package} ${conda_package})
  endif()
endmacro()

find_package(PkgConfig)
if(NOT PKG_CONFIG_FOUND)
  note_missing(pkgconf pkg-config)
endif()
if(NOT Python_Development.Embed_FOUND)
  note_missing(python3-dev libpython-static)
endif()
find_dependency(msgpack libmsgpack-dev msgpack-c msgpack-c msgpack)
find_dependency(hiredis libhiredis-dev libhiredis hiredis)
find_dependency(ssl libssl-dev openssl libssl)
find_dependency(seccomp libseccomp-dev libseccomp libseccomp)
find_dependency(jansson libjansson-dev jansson jansson)
find_dependency(microhttpd libmicrohttpd-dev libmicrohttpd libmicrohttpd)
if(missing_debian)
  message(FATAL_ERROR "paddock's worker needs libraries that are not installed. Run one of these, and try again:\n"
                      "  apt-get install${missing_debian}\n"
                      "  conda install -c conda-forge${missing_conda}\n")
endif()
pkg_check_modules(crypto REQUIRED IMPORTED_TARGET libcrypto)

# Debian 13's msgpack-c.pc names a relative folder, which CMake refuses. The headers are in the system's own.
list(FILTER msgpack_INCLUDE_DIRS INCLUDE REGEX "^/")
set_property(TARGET PkgConfig::msgpack PROPERTY INTERFACE_INCLUDE_DIRECTORIES ${msgpack_INCLUDE_DIRS})

# A shared libpython runs Python code 25 to 40% slower than the python binary does. The static one comes within
# about 5%, so it is used wherever it exists, links and starts.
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
  # A linker that is older than the archive's assembler rewrites some of its instructions wrongly when it relaxes them.
  set(static_python -no-pie -fno-lto -Wl,--no-relax
      -Wl,--wrap=__warn_memset_zero_len -Wl,--defsym=__wrap___warn_memset_zero_len=Py_IsInitialized
      -Wl,--whole-archive ${PADDOCK_STATIC_PYTHON} -Wl,--no-whole-archive ${python_module_libraries} -lm)
  include(CheckCSourceRuns)
  set(CMAKE_REQUIRED_LIBRARIES ${static_python})
  check_c_source_runs("#include <stdlib.h>
    void Py_Initialize(void);
    int main(void) { setenv(\"PYTHONHOME\", \"${python_prefix}\", 1); Py_Initialize(); }" PADDOCK_STATIC_PYTHON_STARTS)
  unset(CMAKE_REQUIRED_LIBRARIES)
endif()

add_library(embedded_python INTERFACE)
target_include_directories(embedded_python SYSTEM INTERFACE ${Python_INCLUDE_DIRS})
if(PADDOCK_STATIC_PYTHON_STARTS)
  target_link_libraries(embedded_python INTERFACE ${static_python})
  target_compile_definitions(embedded_python INTERFACE PADDOCK_LIBPYTHON="static")
else()
  target_link_libraries(embedded_python INTERFACE Python::Python)
  target_compile_definitions(embedded_python INTERFACE PADDOCK_LIBPYTHON="shared")
endif()
