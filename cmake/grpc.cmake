# Finds gRPC and Protobuf, and defines lutd_generate.

# Current releases of Protobuf need their own package file, which Debian's does not have.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()
find_package(gRPC CONFIG REQUIRED)
find_program(LUTD_GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

add_custom_target(lutd_protos) # All generated code.

# lutd_generate(TARGET ROOT dir MESSAGES stem... [SERVICES stem...]) makes a library from the files
# dir/stem.proto. The services are among the messages.
function(lutd_generate target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" ROOT "MESSAGES;SERVICES")
  set(out "${PROJECT_BINARY_DIR}/generated")
  file(MAKE_DIRECTORY "${out}")
  foreach(stem IN LISTS arg_MESSAGES)
    list(APPEND protos "${arg_ROOT}/${stem}.proto")
    list(APPEND outputs "${out}/${stem}.pb.cc" "${out}/${stem}.pb.h")
  endforeach()
  foreach(stem IN LISTS arg_SERVICES)
    list(APPEND outputs "${out}/${stem}.grpc.pb.cc" "${out}/${stem}.grpc.pb.h")
    set(plugin "--grpc_out=${out}" "--plugin=protoc-gen-grpc=${LUTD_GRPC_CPP_PLUGIN}")
  endforeach()
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc "-I${arg_ROOT}" "--cpp_out=${out}" ${plugin} ${protos}
    DEPENDS ${protos}
    VERBATIM)
  add_library(${target} STATIC ${outputs})
  add_dependencies(lutd_protos ${target})
  target_include_directories(${target} SYSTEM PUBLIC "${out}")
  target_link_libraries(${target} PUBLIC gRPC::grpc++ protobuf::libprotobuf)
  target_compile_options(${target} PRIVATE -w)
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF) # protoc reuses its static names.
endfunction()
