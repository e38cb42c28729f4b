if(PROJECT_IS_TOP_LEVEL)
  find_package(PostgreSQL REQUIRED)
else() # A project that builds only the client can do without.
  find_package(PostgreSQL)
endif()
find_package(SQLite3 REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
add_library(lutd_store STATIC
  catalog_rows.cc
  chunk_index.cc
  chunks.cc
  format1.cc
  history.cc
  memory_store.cc
  postgres_database.cc
  postgres_schema.cc
  postgres_store.cc
  sql_store.cc
  sql_tidying.cc
  sql_writer.cc
  sqlite_database.cc
  sqlite_store.cc
  store_folder.cc
  version_record.cc)
target_link_libraries(lutd_store
  PUBLIC lutd_common
  PRIVATE $<TARGET_NAME_IF_EXISTS:PostgreSQL::PostgreSQL> OpenSSL::SSL SQLite::SQLite3
    nlohmann_json::nlohmann_json)
