# Writes the files in PATHS to OUTPUT, as the table that base/embedded.h declares.

set(text "#include \"base/embedded.h\"\nconst struct embedded_file embedded_files[] = {\n")
foreach(path ${PATHS})
  file(READ ${path} hex HEX)
  file(SIZE ${path} size)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND text "{\"${path}\", {(const uint8_t *)\"${escaped}\", ${size}}},\n")
endforeach()
file(WRITE ${OUTPUT} "${text}{0}};\n")
