// The fixed limits of the service. docs/api.md lists them for users.
#pragma once

#include <cstdint>

namespace lutd {

inline constexpr uint64_t kMaxMessageBytes = uint64_t{64} << 20;
inline constexpr uint64_t kMaxRowBytes = uint64_t{1} << 20;
inline constexpr uint64_t kMaxRank = 8;
inline constexpr uint64_t kMaxLookupsPerRequest = 1024;
inline constexpr uint64_t kMaxTables = 4096;
inline constexpr uint64_t kMaxNameBytes = 128;
inline constexpr uint64_t kMaxKeys = uint64_t{1} << 28;  // In one table.

inline constexpr uint64_t kMaxGridAxes = 6;
inline constexpr uint64_t kMaxAxisNameBytes = 1024;
inline constexpr uint64_t kMaxGridNumbers = uint64_t{1} << 18;  // Knots and shaper values together.

// Enough to replace a full catalog with other tables.
inline constexpr uint64_t kMaxChangesPerTransaction = 2 * kMaxTables;

// For all patches of a transaction, which wait in host memory. They count their rows, and a fixed
// amount for each index.
inline constexpr uint64_t kMaxPatchBytes = uint64_t{64} << 20;
inline constexpr uint64_t kPatchBytesPerIndex = 16;

// Small enough that the list of a full catalog fits one message.
inline constexpr uint64_t kMaxRecordDescriptionBytes = uint64_t{8} << 10;

// What each result adds to a reply at most, beside its data and its record description.
inline constexpr uint64_t kResultOverheadBytes = 256;

// The size of the pieces in which tables are read back.
inline constexpr uint64_t kChunkBytes = uint64_t{1} << 20;

}  // namespace lutd
