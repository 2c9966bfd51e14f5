pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# The agent's own objects, of which a test links only those that it reaches.
add_library(agent_parts STATIC "$<FILTER:$<TARGET_OBJECTS:agent>,INCLUDE,/src/(agent/(core|store|count)|stack)/>")
set_target_properties(agent_parts PROPERTIES LINKER_LANGUAGE C)
add_dependencies(agent_parts agent)

# tests/test_c_units.py runs each of these.
file(GLOB UNIT_TESTS CONFIGURE_DEPENDS test_*.c)
foreach(source ${UNIT_TESTS})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    if(name MATCHES ^test_agent_)
        target_link_libraries(${name} PRIVATE agent_parts)
    else()
        target_link_libraries(${name} PRIVATE core)
    endif()
    target_link_libraries(${name} PRIVATE PkgConfig::CMOCKA)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/unit)
endforeach()
