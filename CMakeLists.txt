cmake_minimum_required(VERSION 3.18)
project(heaptide VERSION 0.1.0 LANGUAGES C)

option(HEAPTIDE_TESTS "Build the C tests" OFF)
option(HEAPTIDE_SANITIZE "Build with sanitizers, and build the fuzzers; needs clang" OFF)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE HT_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes -Wvla
                    -Wno-missing-field-initializers -Wno-missing-braces)
# A newer compiler's new warning should stop the project's own checks, and not a user's build.
if(HEAPTIDE_TESTS)
    add_compile_options(-Werror)
endif()
if(HEAPTIDE_SANITIZE)
    add_compile_definitions(HT_CHECKS_ASSERTIONS)
endif()
include_directories(src include)

function(sources_in variable)
    list(TRANSFORM ARGN REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/\\0/*.c" OUTPUT_VARIABLE patterns)
    file(GLOB_RECURSE files CONFIGURE_DEPENDS ${patterns})
    set(${variable} ${files} PARENT_SCOPE)
endfunction()

# -O3 and link-time optimisation gain nothing: the fast paths are inlined by hand.

# The agent. It enters other people's processes, so it links libc alone, and binds at once so that no hook ever runs
# the loader's resolver.
sources_in(AGENT_SOURCES agent api exec stack)
add_library(agent SHARED ${AGENT_SOURCES})
set_target_properties(agent PROPERTIES OUTPUT_NAME heaptide)
target_compile_options(agent PRIVATE -fno-plt -fno-stack-protector -U_FORTIFY_SOURCE -fno-strict-aliasing
                       -fasynchronous-unwind-tables)
target_link_options(agent PRIVATE LINKER:-z,now,-z,relro,-z,nodelete,-z,defs,-Bsymbolic-functions,--as-needed,--build-id)
target_link_libraries(agent PRIVATE dl pthread)

find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
    pkg_check_modules(LIBRARIES QUIET IMPORTED_TARGET libdw libelf libzstd zlib)
    pkg_check_modules(CURSES QUIET IMPORTED_TARGET ncursesw)
endif()
find_library(IBERTY iberty)
# Only the header: the library is loaded when profiles are pushed.
find_path(CURL_HEADERS curl/curl.h)
# One message for all of them, since whoever runs `pip install` should not have to try once for each.
if(NOT LIBRARIES_FOUND OR NOT CURSES_FOUND OR NOT IBERTY OR NOT CURL_HEADERS)
    message(FATAL_ERROR "heaptide needs system packages, and some are missing. Install them with one of:\n"
            "  apt-get install pkg-config libdw-dev libelf-dev libiberty-dev libncurses-dev libzstd-dev zlib1g-dev "
            "libcurl4-openssl-dev\n"
            "  dnf install pkgconf elfutils-devel binutils-devel ncurses-devel libzstd-devel zlib-devel libcurl-devel")
endif()
set(CORE_LIBRARIES PkgConfig::LIBRARIES ${IBERTY} dl m pthread)

# All that the command does, apart from reading its arguments.
sources_in(CORE_SOURCES base exec privacy capture symbols names holders recorder profile report push top)
# The recorder reads the stacks of waiting threads with the agent's own unwinder and frame walker.
add_library(core STATIC ${CORE_SOURCES} src/stack/cfi.c src/stack/python_frames.c src/stack/python_layout.c
            src/stack/python_objects.c src/stack/tags.c)
target_compile_definitions(core PRIVATE HT_STACK_FROM_OUTSIDE)
include(cmake/web.cmake)
target_link_libraries(core PUBLIC ${CORE_LIBRARIES})
# Only the command calls the code that needs ncurses, so only the command links it.
target_include_directories(core SYSTEM PRIVATE ${CURSES_INCLUDE_DIRS} ${CURL_HEADERS})

# What the APIs load when they are asked for names or to open a capture.
sources_in(READER_SOURCES reader)
add_library(reader SHARED ${READER_SOURCES})
set_target_properties(reader PROPERTIES OUTPUT_NAME heaptide-reader)
target_link_options(reader PRIVATE LINKER:--exclude-libs,ALL,-z,nodelete,--as-needed)
target_link_libraries(reader PRIVATE core)

sources_in(CLI_SOURCES cli)
add_executable(heaptide ${CLI_SOURCES})
# From an archive the linker would take the first of two definitions in silence. Taking it whole makes that an error.
target_link_libraries(heaptide PRIVATE -Wl,--whole-archive core -Wl,--no-whole-archive PkgConfig::CURSES)
add_dependencies(heaptide agent)

include(cmake/install.cmake)
include(cmake/documentation.cmake)

if(HEAPTIDE_SANITIZE)
    set(SANITIZERS -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all)
    target_compile_options(core PUBLIC ${SANITIZERS})
    target_link_options(core PUBLIC ${SANITIZERS})
    # The agent cannot bring a sanitizer's runtime into a program, so it traps instead.
    target_compile_options(agent PRIVATE -fsanitize=undefined -fsanitize-trap=undefined)
    add_subdirectory(tests/fuzz)
endif()

if(HEAPTIDE_TESTS OR HEAPTIDE_SANITIZE)
    add_subdirectory(tests/unit)
endif()
