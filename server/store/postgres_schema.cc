#include "server/store/postgres_schema.h"

#include "common/macros.h"
#include "server/store/catalog_rows.h"
#include "server/store/format1.h"

namespace lutd::store {
namespace {

// Chunks are not compressed, which would take longer than all the rest of a commit.
constexpr const char* kCreateTables = R"(
  CREATE TABLE tables (
    name text COLLATE "C" PRIMARY KEY, generation bigint NOT NULL, deleted_ms bigint NOT NULL,
    history text NOT NULL, crc32 bigint NOT NULL);
  CREATE INDEX tables_by_deletion ON tables (deleted_ms);
  CREATE TABLE versions (
    name text COLLATE "C", generation bigint, next_chunk_id bigint NOT NULL,
    record_crc32 bigint NOT NULL, record text NOT NULL, PRIMARY KEY (name, generation));
  CREATE TABLE chunks (name text COLLATE "C", id bigint, data bytea NOT NULL, PRIMARY KEY (name, id));
  ALTER TABLE chunks ALTER data SET STORAGE EXTERNAL;
  CREATE TABLE garbage (
    name text COLLATE "C", first_id bigint, end_id bigint NOT NULL, crc32 bigint NOT NULL,
    PRIMARY KEY (name, first_id));
  CREATE INDEX garbage_of_whole_tables ON garbage (name) WHERE first_id = 0;
  CREATE TABLE tokens (generation bigint PRIMARY KEY, token text NOT NULL);
)";

// `id` is there for replicas of format 1, which read it along with `format`.
constexpr const char* kCreateCatalog = R"(
  CREATE TABLE catalog (
    format bigint NOT NULL, id text PRIMARY KEY, catalog_id text, generation bigint,
    next_chunk_id bigint, keep_versions bigint, keep_deleted_ms bigint, table_count bigint,
    sum_of_crc32s bigint, checksum bigint);
  INSERT INTO catalog (format, id) VALUES (2, 'format 2');
)";

// Locks out the old replicas' commits, but not yet their polls.
constexpr const char* kBeginMigration = R"(
  SELECT FROM catalog FOR UPDATE;
  CREATE VIEW catalog_1 AS SELECT * FROM catalog;
  ALTER TABLE versions RENAME TO versions_1;
  ALTER TABLE chunks RENAME TO chunks_1;
)";

constexpr const char* kDropFormat1 = R"(
  DROP VIEW catalog_1;
  DROP TABLE catalog, commits, versions_1, chunks_1;
)";

// A running replica of format 1 that finds a newer format only warns, and goes on serving what it
// has. One that finds its own format under another catalog id exits. So `format` stays 1, and `id`,
// which differs from every catalog's, tells the real one. A replica that is starting has no id to
// compare, and goes on to read `commits`, which tells it to upgrade.
constexpr const char* kEndFormat1Replicas = R"(
  UPDATE catalog SET format = 1;
  CREATE FUNCTION refuse_format_1() RETURNS bigint LANGUAGE plpgsql AS $$BEGIN
    RAISE 'the store has format version 2, which is newer than this release''s 1; upgrade lutd';
  END$$;
  CREATE VIEW commits AS SELECT refuse_format_1() AS generation, text '' AS token;
  NOTIFY lutd;
)";

absl::Status MigrateSchema(Database& db) {
  LUTD_RETURN_IF_ERROR(db.Run(kBeginMigration));
  LUTD_RETURN_IF_ERROR(db.Run(kCreateTables));
  LUTD_ASSIGN_OR_RETURN(const CatalogRow catalog, MigrateFormat1(db, db));
  LUTD_RETURN_IF_ERROR(db.Run(kDropFormat1));
  LUTD_RETURN_IF_ERROR(db.Run(kCreateCatalog));
  LUTD_RETURN_IF_ERROR(catalog.Write(db));
  return db.Run(kEndFormat1Replicas);
}

absl::Status CreateSchema(Database& db) {
  LUTD_ASSIGN_OR_RETURN(const uint64_t schemas,
                        db.Integer("SELECT count(*) FROM pg_namespace WHERE nspname = 'lutd'"));
  if (schemas == 0) LUTD_RETURN_IF_ERROR(db.Run("CREATE SCHEMA lutd"));
  LUTD_RETURN_IF_ERROR(db.Run(kCreateTables));
  LUTD_RETURN_IF_ERROR(db.Run(kCreateCatalog));
  return CatalogRow().Write(db);
}

}  // namespace

absl::StatusOr<bool> IsSchemaPrepared(Database& db) {
  LUTD_ASSIGN_OR_RETURN(
      const uint64_t found,
      db.Integer(
          "SELECT count(*) FROM pg_tables WHERE schemaname = 'lutd' AND tablename = 'garbage'"));
  return found != 0;
}

absl::Status PrepareSchema(Database& db, const SqlOptions& options) {
  // Replicas that start together do this one at a time. The lock's number spells "lutd".
  LUTD_RETURN_IF_ERROR(
      db.Run("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = 0;"
             "SELECT pg_advisory_xact_lock(x'6c757464'::bigint)"));
  LUTD_ASSIGN_OR_RETURN(const uint64_t tables,
                        db.Integer("SELECT count(*) FROM pg_tables WHERE schemaname = 'lutd'"));
  if (tables == 0) {
    if (options.recover) {
      return absl::FailedPreconditionError(
          "it holds no catalog, so there is nothing for --recover to do");
    }
    LUTD_RETURN_IF_ERROR(CreateSchema(db));
  } else {
    LUTD_ASSIGN_OR_RETURN(const uint64_t format, ReadSchemaFormat(db));
    if (format == 1) {
      if (options.on_migration) options.on_migration();
      LUTD_RETURN_IF_ERROR(AboutMigration(MigrateSchema(db)));
    }
  }
  return db.Run("COMMIT");
}

absl::StatusOr<uint64_t> ReadSchemaFormat(Database& db) {
  return db.Integer(
      "SELECT CASE WHEN format = 1 AND id = 'format 2' THEN 2 ELSE format END FROM catalog");
}

}  // namespace lutd::store
