// Runs a library that TVM built for aarch64, on behalf of a script on the host.
//
// Commands come on standard input and answers go to standard output:
//
//     (on starting)             loaded
//     run TENSORS               ran TENSORS TENSORS    the result, then the inputs afterwards
//     measure REPEATS TENSORS   measured TENSORS       one float64 tensor of seconds
//
// TENSORS is a line with their count, then for each a line "DTYPE RANK EXTENT..." and its bytes.
// An error of TVM's takes the place of an answer: a line "error KIND LENGTH", then its message.
//
// Only tvm_ffi's headers are used, since TVM's wheel lacks some that its own headers include.

#include <sys/prctl.h>
#include <sys/resource.h>
#include <tvm/ffi/container/array.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/module.h>
#include <tvm/ffi/function.h>

#include <csignal>
#include <cstring>
#include <iostream>
#include <string>
#include <vector>

namespace ffi = tvm::ffi;
using Tensors = std::vector<ffi::Tensor>;

constexpr DLDevice kCpu{kDLCPU, 0};
constexpr int kPooledAllocator = 2;

// The protocol keeps standard output to itself: `main` sends `std::cout` to standard error.
std::ostream answers(std::cout.rdbuf());

ffi::Tensor Empty(std::vector<int64_t> shape, DLDataType dtype) {
  return ffi::Function::GetGlobalRequired("runtime.TVMTensorAllocWithScope")(
             ffi::Shape(shape), dtype, kCpu, nullptr)
      .cast<ffi::Tensor>();
}

char* Bytes(const ffi::Tensor& tensor) {
  return static_cast<char*>(tensor.data_ptr()) + tensor.byte_offset();
}

Tensors ReadTensors() {
  Tensors tensors;
  size_t count = 0;
  std::cin >> count;
  while (tensors.size() < count) {
    std::string dtype;
    size_t rank = 0;
    std::cin >> dtype >> rank;
    std::vector<int64_t> shape(rank);
    for (int64_t& extent : shape) std::cin >> extent;
    std::cin.ignore();
    tensors.push_back(Empty(shape, ffi::StringToDLDataType(dtype)));
    std::cin.read(Bytes(tensors.back()), ffi::GetDataSize(tensors.back()));
  }
  return tensors;
}

void WriteTensors(const Tensors& tensors) {
  answers << tensors.size() << '\n';
  for (const ffi::Tensor& tensor : tensors) {
    answers << ffi::DLDataTypeToString(tensor.dtype()) << ' ' << tensor.ndim();
    for (int64_t extent : tensor.shape()) answers << ' ' << extent;
    answers << '\n';
    answers.write(Bytes(tensor), ffi::GetDataSize(tensor));
  }
}

void Flatten(const ffi::Any& value, Tensors* tensors) {
  if (auto tensor = value.as<ffi::Tensor>()) {
    tensors->push_back(*tensor);
  } else {
    for (const ffi::Any& field : value.cast<ffi::Array<ffi::Any>>()) Flatten(field, tensors);
  }
}

ffi::Any Call(const ffi::Function& function, const Tensors& inputs) {
  std::vector<ffi::AnyView> arguments(inputs.begin(), inputs.end());
  ffi::Any result;
  function.CallPacked(arguments.data(), arguments.size(), &result);
  return result;
}

ffi::Module Load(const char* path) {
  ffi::Module library = ffi::Module::LoadFromFile(path);
  auto vm = library->GetFunction("vm_load_executable").value()().cast<ffi::Module>();
  vm->GetFunction("vm_initialization").value()(int{kDLCPU}, 0, kPooledAllocator);
  return vm;
}

void Run(const ffi::Module& vm) {
  Tensors inputs = ReadTensors(), outputs;
  Flatten(Call(vm->GetFunction("main").value(), inputs), &outputs);
  answers << "ran\n";
  WriteTensors(outputs);
  WriteTensors(inputs);
}

// TVM's own timer, set as the host's scripts set it.
void Measure(const ffi::Module& vm) {
  int repeats = 0;
  std::cin >> repeats;
  Tensors inputs = ReadTensors();
  ffi::Any timer = ffi::Function::GetGlobalRequired("runtime.RPCTimeEvaluator")(
      vm, "main", int{kDLCPU}, 0, /*number=*/1, repeats, /*min_repeat_ms=*/2,
      /*limit_zero_time_iterations=*/100, /*cooldown_interval_ms=*/0, /*repeats_to_cooldown=*/1,
      /*cache_flush_bytes=*/0, /*f_preproc=*/"");
  auto doubles = Call(timer.cast<ffi::Function>(), inputs).cast<ffi::Bytes>();
  ffi::Tensor seconds = Empty({repeats}, DLDataType{kDLFloat, 64, 1});
  std::memcpy(Bytes(seconds), doubles.data(), doubles.size());
  answers << "measured\n";
  WriteTensors({seconds});
}

template <typename Step>
void Answer(Step step) {
  try {
    step();
  } catch (const ffi::Error& error) {
    std::string message = error.message();
    answers << "error " << error.kind() << ' ' << message.size() << '\n' << message;
  }
  answers.flush();
}

int main(int argc, char** argv) {
  if (argc < 2) return 0;  // The install only checks that it starts.

  // An endless loop must not outlive the script, nor a crash leave a core file.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  std::cout.rdbuf(std::cerr.rdbuf());

  ffi::Optional<ffi::Module> vm;
  Answer([&] {
    vm = Load(argv[1]);
    answers << "loaded\n";
  });
  for (std::string command; vm.has_value() && std::cin >> command;) {
    Answer([&] { command == "run" ? Run(vm.value()) : Measure(vm.value()); });
  }
}
