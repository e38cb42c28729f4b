// NumPy's .npz files: zip archives of .npy files, which libzip unpacks.
#include <zip.h>

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "client/formats/archive.h"
#include "client/formats/file_io.h"
#include "client/formats/npy_header.h"
#include "client/formats/piece_stream.h"
#include "common/macros.h"

namespace lutd::formats {
namespace {

using Zip = std::unique_ptr<zip_t, decltype(&zip_discard)>;

struct ZipMember {
  std::string name;  // Without ".npy", as in NumPy.
  zip_stat_t stat;   // Points into the archive.
};

class Npz final : public Archive {
 public:
  Npz(Zip zip, std::vector<ZipMember> members, uint64_t file_bytes)
      : zip_(std::move(zip)), members_(std::move(members)), file_bytes_(file_bytes) {}

  std::vector<std::string> Names() const override { return NamesOf(members_); }

  absl::StatusOr<TensorSpec> Describe(size_t index) override {
    const ZipMember& member = members_[index];
    described_bytes_ = SaturatingAdd(described_bytes_, member.stat.size);
    LUTD_RETURN_IF_ERROR(
        CheckInflation(described_bytes_, file_bytes_, "unzip it, or save it with numpy.savez"));
    return Unpack<TensorSpec>(member, [&](std::istream& file) -> absl::StatusOr<TensorSpec> {
      if (member.name == member.stat.name && file.peek() != kNpyFirstByte) {
        return absl::UnimplementedError("it is not a .npy file");
      }
      LUTD_ASSIGN_OR_RETURN(const NpyHeader header, ReadNpyHeader(file));
      if (header.spec.size_bytes() > member.stat.size) {
        return CutShort("data", header.spec.size_bytes(), member.stat.size);
      }
      return header.spec;
    });
  }

  absl::StatusOr<Tensor> Read(size_t index) override {
    const ZipMember& member = members_[index];
    return Unpack<Tensor>(member,
                          [&](std::istream& file) { return ParseNpy(file, member.stat.size); });
  }

 private:
  // Inflates only as much as `parse` reads. libzip checks the CRC-32 at the member's end.
  template <class T>
  absl::StatusOr<T> Unpack(const ZipMember& member,
                           absl::FunctionRef<absl::StatusOr<T>(std::istream&)> parse) {
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
        zip_fopen_index(zip_.get(), member.stat.index, 0), zip_fclose);
    if (!file) return Invalid("it cannot be unpacked: ", zip_strerror(zip_.get()));
    uint64_t unpacked_bytes = 0;
    PieceStream stream([&](std::span<char> piece) -> absl::StatusOr<size_t> {
      const zip_int64_t size = zip_fread(file.get(), piece.data(), piece.size());
      if (size < 0) return Invalid("it is damaged: ", zip_file_strerror(file.get()));
      unpacked_bytes += size;
      if (unpacked_bytes <= member.stat.size) return size;
      return Invalid("it inflates to more than the ", member.stat.size, " bytes that are listed");
    });
    absl::StatusOr<T> result = parse(stream);
    LUTD_RETURN_IF_ERROR(stream.status());
    return result;
  }

  const Zip zip_;
  const std::vector<ZipMember> members_;
  const uint64_t file_bytes_;
  uint64_t described_bytes_ = 0;  // So that many members cannot pass the limit together.
};

absl::StatusOr<Zip> OpenZip(const std::filesystem::path& path) {
  int code = 0;
  Zip zip(zip_open(path.c_str(), ZIP_RDONLY, &code), zip_discard);
  if (zip) return zip;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  return Invalid("it is not a whole .npz file: ", cause);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Archive>> OpenNpz(const std::filesystem::path& path) {
  if (IsSpecialFile(path)) return Invalid("an .npz file must be a regular file");
  LUTD_ASSIGN_OR_RETURN(Zip zip, OpenZip(path));
  const uint64_t count = zip_get_num_entries(zip.get(), 0);
  LUTD_RETURN_IF_ERROR(CheckListed(count));
  std::vector<ZipMember> members;
  for (uint64_t index = 0; index < count; ++index) {
    zip_stat_t stat;
    if (zip_stat_index(zip.get(), index, 0, &stat) != 0) {
      return Invalid("it is damaged: ", zip_strerror(zip.get()));
    }
    const bool is_folder = absl::EndsWith(stat.name, "/");
    if (!is_folder) members.push_back({std::string(absl::StripSuffix(stat.name, ".npy")), stat});
  }
  return std::make_unique<Npz>(std::move(zip), std::move(members), SizeOfFile(path));
}

}  // namespace lutd::formats
