#include "proto/lane/messages.h"

#include <array>
#include <concepts>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "common/errors.h"
#include "lutd/limits.h"

namespace lutd::lane {
namespace {

template <class T, class U>
concept Is = std::same_as<std::remove_const_t<T>, U>;

// The members that are sent, in order.
auto Tie(Is<Record> auto& m) { return std::tie(m.size_bytes, m.description); }
auto Tie(Is<TensorSpec> auto& m) { return std::tie(m.dtype, m.shape, m.record); }
auto Tie(Is<TensorView> auto& m) { return std::tie(m.spec); }
auto Tie(Is<Consistency> auto& m) { return std::tie(m.min_generation, m.at_generation); }
auto Tie(Is<GatherRequest> auto& m) { return std::tie(m.table, m.indices, m.mode); }
auto Tie(Is<PoolRequest> auto& m) {
  return std::tie(m.table, m.indices, m.offsets, m.weights, m.reduce, m.skip_negative,
                  m.skip_absent);
}
auto Tie(Is<InterpRequest> auto& m) {
  return std::tie(m.table, m.points, m.method, m.dtype, m.scale_points, m.scale_result, m.outside,
                  m.coordinates);
}
auto Tie(Is<FindRequest> auto& m) { return std::tie(m.table, m.keys, m.presence); }
auto Tie(Is<ErrorDetails> auto& m) { return std::tie(m.reason, m.generation, m.catalog_id); }
auto Tie(Is<Challenge> auto& m) { return std::tie(m.question); }
auto Tie(Is<Proof> auto& m) { return std::tie(m.answer); }
auto Tie(Is<Hello> auto& m) { return std::tie(m.version, m.key, m.session, m.segment_bytes); }
auto Tie(Is<Welcome> auto& m) { return std::tie(m.catalog_id, m.gpu_uuid); }
auto Tie(Is<BufferAddress> auto& m) { return std::tie(m.buffer, m.offset); }
auto Tie(Is<Lookups> auto& m) {
  return std::tie(m.consistency, m.first_position, m.output, m.output_bytes, m.lookups, m.inputs);
}
auto Tie(Is<Results> auto& m) { return std::tie(m.generation, m.specs); }
auto Tie(Is<Allocate> auto& m) { return std::tie(m.buffer, m.size_bytes, m.is_on_device); }
auto Tie(Is<Allocated> auto& m) { return std::tie(m.size_bytes); }
auto Tie(Is<Release> auto& m) { return std::tie(m.buffer); }

template <class T>
concept Struct = requires(T& value) { Tie(value); };
template <class T>
concept Enum = std::is_enum_v<T>;

// The last value of each enum. The first is 1.
constexpr DType LastOf(DType /*any*/) { return DType::kRecord; }
constexpr GatherMode LastOf(GatherMode /*any*/) { return GatherMode::kFill; }
constexpr Reduce LastOf(Reduce /*any*/) { return Reduce::kMax; }
constexpr InterpMethod LastOf(InterpMethod /*any*/) { return InterpMethod::kTetrahedral; }
constexpr Outside LastOf(Outside /*any*/) { return Outside::kExtrapolate; }
constexpr ErrorReason LastOf(ErrorReason /*any*/) { return ErrorReason{INT32_MAX}; }  // Any.

constexpr uint64_t kMore = 0x80;  // Set in each byte of a varint but the last.
constexpr size_t kMaxVarintBytes = 10;

class Writer {
 public:
  explicit Writer(std::string& bytes) : bytes_(bytes) {}
  Writer(const Writer&) = delete;
  ~Writer() { Flush(); }

  void Write(uint64_t number) {
    if (used_ + kMaxVarintBytes > recent_.size()) Flush();
    size_t at = used_;
    for (; number >= kMore; number /= kMore) recent_[at++] = static_cast<char>(number | kMore);
    recent_[at] = static_cast<char>(number);
    used_ = at + 1;
  }
  void Write(Enum auto value) { Write(static_cast<uint64_t>(value)); }
  void Write(const std::string& text) {
    Write(text.size());
    if (used_ + text.size() <= recent_.size()) {
      for (const char c : text) recent_[used_++] = c;
    } else {
      Flush();
      bytes_.append(text);
    }
  }
  template <class T>
  void Write(const std::vector<T>& items) {
    Write(items.size());
    for (const T& item : items) Write(item);
  }
  template <class T>
  void Write(const std::optional<T>& item) {
    Write(item ? 1 : 0);
    if (item) Write(*item);
  }
  template <class... Ts>
  void Write(const std::variant<Ts...>& choice) {
    Write(choice.index());
    std::visit([this](const auto& any) { this->Write(any); }, choice);
  }
  void Write(const Failure& failure) {
    Write(failure.code);
    Write(failure.message);
    if (failure.details.reason != ErrorReason::kUnspecified) Write(failure.details);
  }
  void Write(const Struct auto& value) {
    std::apply([this](const auto&... members) { (this->Write(members), ...); }, Tie(value));
  }

 private:
  void Flush() { bytes_.append(recent_.data(), std::exchange(used_, 0)); }

  std::string& bytes_;
  // Collects bytes for `bytes_`. Appending them one at a time takes two thirds more instructions.
  std::array<char, 128> recent_{};
  size_t used_ = 0;
};

// Decodes into an existing value, to reuse its memory. After an error, every number reads as 0.
class Reader {
 public:
  explicit Reader(Bytes bytes) : rest_(bytes) {}

  bool is_done() const { return is_good_ && rest_.empty(); }

  void Read(uint64_t& number) { number = Number(UINT64_MAX); }
  void Read(bool& flag) { flag = Number(1) != 0; }
  template <Enum T>
  void Read(T& value) {
    value = static_cast<T>(Number(static_cast<uint64_t>(LastOf(value))));
    is_good_ &= value != T{};
  }
  void Read(std::string& text) {
    const uint64_t size = Number(UINT64_MAX);
    is_good_ &= size <= rest_.size();
    text.clear();
    if (!is_good_ || size == 0) return;
    text.assign(reinterpret_cast<const char*>(rest_.data()), size);
    rest_ = rest_.subspan(size);
  }
  template <class T>
  void Read(std::vector<T>& items) {
    // These bounds keep the allocation small. They exceed the limits, which the engine checks.
    constexpr bool kIsForEachAxis = std::is_integral_v<T> || std::is_same_v<T, std::string>;
    items.resize(Number(kIsForEachAxis ? 8 * kMaxRank : 4 * kMaxLookupsPerRequest));
    for (T& item : items) Read(item);
  }
  template <class T>
  void Read(std::optional<T>& item) {
    item.reset();
    if (Number(1) != 0) Read(item.emplace());
  }
  template <class... Ts>
  void Read(std::variant<Ts...>& choice) {
    const uint64_t chosen = Number(sizeof...(Ts) - 1);
    if (uint64_t index = 0; chosen != choice.index()) {
      ((index++ == chosen ? void(choice.template emplace<Ts>()) : void()), ...);
    }
    std::visit([this](auto& any) { this->Read(any); }, choice);
  }
  void Read(Failure& failure) {
    Read(failure.code);
    Read(failure.message);
    failure.details = {};
    if (!rest_.empty()) Read(failure.details);
  }
  void Read(Struct auto& value) {
    std::apply([this](auto&... members) { (this->Read(members), ...); }, Tie(value));
  }

 private:
  uint64_t Number(uint64_t most) {
    uint64_t number = 0;
    for (uint32_t shift = 0; is_good_ && shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<uint64_t>(rest_.front());
      rest_ = rest_.subspan(1);
      number |= byte % kMore << shift;
      if (byte >= kMore) continue;
      if (number <= most) return number;
      break;
    }
    is_good_ = false;
    return 0;
  }

  Bytes rest_;
  bool is_good_ = true;
};

}  // namespace

Failure FailureOf(const absl::Status& error) {
  return {static_cast<uint64_t>(error.code()), std::string(error.message()), DetailsOf(error)};
}

absl::Status ErrorOf(const Failure& failure) {
  return WithDetails({static_cast<absl::StatusCode>(failure.code), failure.message},
                     failure.details);
}

void Encode(const Message& message, std::string& bytes) { Writer(bytes).Write(message); }

bool Decode(Bytes bytes, Message& message) {
  Reader reader(bytes);
  reader.Read(message);
  return reader.is_done();
}

}  // namespace lutd::lane
