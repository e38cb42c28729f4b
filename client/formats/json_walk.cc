#include "client/formats/json_walk.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "client/formats/file_io.h"
#include "client/formats/piece_stream.h"
#include "common/macros.h"

namespace lutd::formats {
namespace {

constexpr size_t kMaxJsonDepth = 16;
// The parser keeps several copies of the text that it is in the middle of.
constexpr uint64_t kMaxBytesBetweenKeys = 32 * kMiB;

class JsonWalker final : public nlohmann::json_sax<Json> {
 public:
  JsonWalker(std::istream& file, uint64_t size_bytes, const char* what, JsonVisitor visit)
      : file_(file), unread_bytes_(size_bytes), what_(what), visit_(visit) {}

  absl::Status Walk() {
    PieceStream text([this](std::span<char> piece) { return Fill(piece); });
    Json::sax_parse(static_cast<std::istream&>(text), this);
    return text.status().ok() ? status_ : text.status();
  }

  bool null() override { return Visit(nullptr); }
  bool boolean(bool value) override { return Visit(value); }
  bool number_integer(int64_t value) override { return Visit(value); }
  bool number_unsigned(uint64_t value) override { return Visit(value); }
  bool number_float(double value, const std::string& /*text*/) override { return Visit(value); }
  bool string(std::string& value) override { return Visit(std::move(value)); }
  bool binary(Json::binary_t& /*value*/) override { return false; }  // Text has none.
  bool start_object(size_t /*size*/) override { return Visit(Json::object()) && Enter(); }
  bool start_array(size_t /*size*/) override { return Visit(Json::array()) && Enter(); }
  bool end_object() override { return Leave(); }
  bool end_array() override { return Leave(); }

  bool key(std::string& name) override {
    path_.back() = name;
    bytes_since_key_ = 0;
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return GoOnIf(Invalid(what_, " is not a JSON object: see its byte ", position));
  }

 private:
  absl::StatusOr<size_t> Fill(std::span<char> piece) {
    if (bytes_since_key_ > kMaxBytesBetweenKeys) {
      return MakeError(ErrorReason::kLimitExceeded, what_, " has a value longer than the limit of ",
                       kMaxBytesBetweenKeys, " bytes");
    }
    file_.read(piece.data(), static_cast<std::streamsize>(std::min(piece.size(), unread_bytes_)));
    if (file_.bad()) return LastSystemError();
    piece = piece.first(file_.gcount());
    unread_bytes_ -= piece.size();
    bytes_since_key_ += piece.size();
    // After an error, the parser would spell each of these out in eight bytes.
    std::ranges::replace_if(piece, [](char c) { return c == '\t' || c == '\n' || c == '\r'; }, ' ');
    return piece.size();
  }

  bool GoOnIf(absl::Status status) {
    status_ = std::move(status);
    return status_.ok();
  }

  bool Visit(const Json& value) {
    if (!path_.empty()) return GoOnIf(visit_(path_, value));
    return value.is_object() || GoOnIf(Invalid(what_, " is not a JSON object"));
  }

  bool Enter() {
    path_.emplace_back();
    return path_.size() <= kMaxJsonDepth ||
           GoOnIf(Invalid(what_, " is nested deeper than the limit of ", kMaxJsonDepth, " levels"));
  }

  bool Leave() {
    path_.pop_back();
    return true;
  }

  std::istream& file_;
  uint64_t unread_bytes_;
  const char* what_;
  JsonVisitor visit_;
  uint64_t bytes_since_key_ = 0;
  std::vector<std::string> path_;
  absl::Status status_;
};

}  // namespace

absl::Status WalkJsonObject(std::istream& file, uint64_t size_bytes, const char* what,
                            JsonVisitor visit) {
  return JsonWalker(file, size_bytes, what, visit).Walk();
}

}  // namespace lutd::formats
