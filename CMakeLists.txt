cmake_minimum_required(VERSION 3.20)
project(keepsake_ros)

option(KEEPSAKE_INSTALL_PYTHON "Install the Python code too (pip has done so when OFF)" ON)

include(cmake/ros_wheels.cmake)

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
set(message_packages builtin_interfaces geometry_msgs sensor_msgs std_msgs)
foreach(package IN LISTS message_packages)
  find_package(${package} REQUIRED)
endforeach()

file(GLOB interfaces CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" msg/*.msg srv/*.srv)
rosidl_generate_interfaces(${PROJECT_NAME} ${interfaces} DEPENDENCIES ${message_packages})

# rosidl exports Python's and NumPy's include paths, which CMake refuses inside the checkout.
set(converters ${PROJECT_NAME}__rosidl_generator_py)
if(TARGET ${converters})
  get_target_property(includes ${converters} INTERFACE_INCLUDE_DIRECTORIES)
  list(TRANSFORM includes REPLACE "^(/.*)$" "$<BUILD_INTERFACE:\\1>")
  if(includes)
    set_target_properties(${converters} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${includes}")
  endif()
endif()

file(GLOB executables scripts/keepsake*)
if(KEEPSAKE_INSTALL_PYTHON)
  # ament_python_install_package would clash with rosidl's target of the same name.
  ament_get_python_install_dir(python_dir)
  install(DIRECTORY keepsake_ros DESTINATION "${python_dir}" PATTERN __pycache__ EXCLUDE)
  install(PROGRAMS ${executables} DESTINATION bin)
endif()
install(PROGRAMS ${executables} DESTINATION lib/${PROJECT_NAME})
install(DIRECTORY cmake config launch DESTINATION share/${PROJECT_NAME} PATTERN __pycache__ EXCLUDE)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
