# The ROS wheels export include paths of the machine that built them, which CMake refuses.
# A ROS distribution has no such paths, so there this changes nothing.
function(drop_wheel_builder_includes)
  get_directory_property(targets IMPORTED_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(includes ${target} INTERFACE_INCLUDE_DIRECTORIES)
    if(includes MATCHES "/opt/python/cp")
      list(FILTER includes EXCLUDE REGEX "^/opt/python/cp")
      set_target_properties(${target} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${includes}")
    endif()
  endforeach()
endfunction()
cmake_language(DEFER CALL drop_wheel_builder_includes)
