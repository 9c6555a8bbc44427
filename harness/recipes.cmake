# Patches a target, each time that it is linked, with the recipes that `autocuda sass` left in a
# folder. A recipe that no longer fits is not applied, and the build says so.

function(apply_recipes target folder)
  file(GLOB recipes CONFIGURE_DEPENDS "${folder}/*.recipe")
  # A recipe that changes, comes or goes needs the code as it was compiled.
  set(list_file "${PROJECT_BINARY_DIR}/${target}.recipes")
  file(CONFIGURE OUTPUT "${list_file}" CONTENT "@recipes@" @ONLY)
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${recipes} "${list_file}")
  if(NOT recipes)
    return()
  endif()
  find_program(AUTOCUDA_PYTHON python3 HINTS "${PROJECT_SOURCE_DIR}/.venv/bin" REQUIRED)
  add_custom_command(
    TARGET ${target} POST_BUILD VERBATIM
    COMMAND "${CMAKE_COMMAND}" -E env "PYTHONPATH=${PROJECT_SOURCE_DIR}/plugins/autocuda/src"
            "${AUTOCUDA_PYTHON}" -B -m autocuda.binary.recipes.post_build "${folder}"
            "$<TARGET_FILE:${target}>")
endfunction()
