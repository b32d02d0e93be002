# What `cmake --install` puts under a prefix, in the shape that base/paths.h describes. A wheel holds the same
# tree, and its prefix is the environment that it is installed into.

if(SKBUILD)
  set(root ${SKBUILD_DATA_DIR})
  set(programs ${SKBUILD_SCRIPTS_DIR})
  # A conda environment has the libraries in its own lib/, wherever the wheel was built.
  set_target_properties(paddock PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
  set_target_properties(paddock-zygote PROPERTIES INSTALL_RPATH $ORIGIN/..)
  set(interpreter python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR})
else()
  set(root .)
  set(programs bin)
  set(interpreter ${Python_EXECUTABLE})
endif()
set_property(SOURCE base/paths.c PROPERTY COMPILE_DEFINITIONS PADDOCK_PYTHON="${interpreter}")

# Libraries outside the system's folders, such as conda's, are found where they were at the build.
set_target_properties(paddock paddock-zygote PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS paddock DESTINATION ${programs})
install(TARGETS paddock-zygote DESTINATION ${root}/lib/paddock)

set(packages lib/paddock/python)
install(DIRECTORY client/paddock worker/sandbox/paddock_cell DESTINATION ${root}/${packages}
        PATTERN __pycache__ EXCLUDE)
install(DIRECTORY queue/lua DESTINATION ${root}/${packages}/paddock)

# A worker's user can seldom write bytecode here, and would compile at every start. Hashes stay true where a
# package manager changes the files' times. pip compiles a wheel's modules by itself.
if(NOT SKBUILD)
  install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY
    COMMAND \"${Python_EXECUTABLE}\" -I -m compileall -q -f --invalidation-mode checked-hash
            -d \"\${CMAKE_INSTALL_PREFIX}/${packages}\" \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${packages}\")")
endif()

# Installs what `paddock completion KIND` prints as share/PATH.
function(install_printed kind path)
  set(printed ${PROJECT_BINARY_DIR}/generated/completion.${kind})
  install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY
    COMMAND \"$<TARGET_FILE:paddock>\" completion ${kind} OUTPUT_FILE \"${printed}\")")
  cmake_path(GET path PARENT_PATH folder)
  cmake_path(GET path FILENAME name)
  install(FILES ${printed} DESTINATION ${root}/share/${folder} RENAME ${name})
endfunction()

install_printed(man man/man1/paddock.1)
install_printed(bash bash-completion/completions/paddock)
install_printed(zsh zsh/site-functions/_paddock)
install_printed(fish fish/vendor_completions.d/paddock.fish)

install(FILES LICENSE DESTINATION ${root}/share/doc/paddock)
install(DIRECTORY docs examples DESTINATION ${root}/share/doc/paddock
        PATTERN __pycache__ EXCLUDE PATTERN node_modules EXCLUDE)
