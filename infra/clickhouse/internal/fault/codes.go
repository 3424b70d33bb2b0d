package fault

import (
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go/proto"
)

// passing says that waiting may cure the error.
func (e *Exception) passing() bool {
	switch e.code {
	case proto.ErrTimeoutExceeded, proto.ErrQueryWithSameIDIsAlreadyRunning, proto.ErrMemoryLimitExceeded, proto.ErrTooManyParts,
		// A connection, ours or the server's.
		proto.ErrUnexpectedEndOfFile, proto.ErrAttemptToReadAfterEOF, proto.ErrCannotReadFromSocket, proto.ErrCannotWriteToSocket,
		proto.ErrDNSError, proto.ErrSocketTimeout, proto.ErrNetworkError, proto.ErrAllConnectionTriesFailed,
		proto.ErrNoRemoteShardAvailable, proto.ErrPocoException,
		// A limit on load.
		proto.ErrQuotaExceeded, proto.ErrTooManySimultaneousQueries, proto.ErrNoFreeConnection, proto.ErrReceivedErrorTooManyRequests,
		proto.ErrCannotScheduleTask, proto.ErrDeadlockAvoided, proto.ErrServerOverloaded,
		// A disk, an object store or the system.
		proto.ErrCannotReadFromFileDescriptor, proto.ErrCannotWriteToFileDescriptor, proto.ErrCannotOpenFile,
		proto.ErrCannotAllocateMemory, proto.ErrNotEnoughSpace, proto.ErrSystemError, proto.ErrFileDoesntExist,
		proto.ErrS3Error, proto.ErrAzureBlobStorageError,
		// Replication or Keeper.
		proto.ErrNoZookeeper, proto.ErrTableIsReadOnly, proto.ErrUnexpectedZookeeperError, proto.ErrNoActiveReplicas,
		proto.ErrNoAvailableReplica, proto.ErrTooLessLiveReplicas, proto.ErrUnsatisfiedQuorumForPreviousWrite, proto.ErrReplicaIsNotInQuorum,
		proto.ErrUnknownStatusOfInsert, proto.ErrAllReplicasLost, proto.ErrCannotAssignAlter, proto.ErrNotALeader,
		proto.ErrDatabaseReplicationFailed, proto.ErrKeeperException,
		// A shutdown, a start or a KILL.
		proto.ErrTableIsDropped, proto.ErrTableIsBeingRestarted, proto.ErrAsyncLoadCanceled,
		proto.ErrAborted, proto.ErrQueryWasCancelled, proto.ErrNotInitialized, proto.ErrQueryWasCancelledByClient:
		return true
	}
	return false
}

// login says that the server does not let the user in.
func (e *Exception) login() bool {
	return slices.Contains([]proto.Error{
		proto.ErrUnknownUser, proto.ErrWrongPassword, proto.ErrRequiredPassword,
		proto.ErrIPAddressNotAllowed, proto.ErrAuthenticationFailed, proto.ErrUserExpired,
	}, e.code)
}

// misconfigured says that a grant, a setting or a name is wrong.
func (e *Exception) misconfigured() bool {
	return e.login() || slices.Contains([]proto.Error{
		proto.ErrUnknownTable, proto.ErrUnknownDatabase, proto.ErrAccessDenied, proto.ErrUnknownSetting, proto.ErrReadonly,
		proto.ErrDatabaseAccessDenied, proto.ErrQueryIsProhibited, proto.ErrSettingConstraintViolation, proto.ErrClusterDoesntExist,
	}, e.code)
}

// heavy says that the batch was too large, or took too long.
func (e *Exception) heavy() bool {
	switch e.code {
	case proto.ErrMemoryLimitExceeded:
		// The limit for the whole server, or for the user, is reached by others too.
		return strings.Contains(e.message, "(for query)") || strings.Contains(e.message, "Query memory limit")
	case proto.ErrTooManyParts:
		return strings.Contains(e.message, "Too many partitions")
	}
	return slices.Contains([]proto.Error{
		proto.ErrTimeoutExceeded, proto.ErrTooManyRows, proto.ErrTooSlow,
		proto.ErrSetSizeLimitExceeded, proto.ErrTooManyBytes, proto.ErrTooManyRowsOrBytes,
	}, e.code)
}

// inRows says that a value made something throw, and will again. A message is set
// aside for these codes alone: any other may be a passing failure.
func (e *Exception) inRows() bool {
	switch e.code {
	case proto.ErrViolatedConstraint, proto.ErrFunctionThrowIfValueIsNonZero, proto.ErrAggregateFunctionThrow,
		// A text that does not parse.
		proto.ErrCannotParseText, proto.ErrCannotParseEscapeSequence, proto.ErrCannotParseQuotedString, proto.ErrCannotParseInputAssertionFailed,
		proto.ErrCannotParseDate, proto.ErrCannotParseDatetime, proto.ErrCannotParseNumber, proto.ErrCannotParseUUID, proto.ErrCannotParseBool,
		proto.ErrCannotParseIpv4, proto.ErrCannotParseIpv6, proto.ErrCannotParseDomainValueFromString, proto.ErrUnexpectedDataAfterParsedValue,
		proto.ErrCannotReadArrayFromText, proto.ErrCannotReadMapFromText, proto.ErrIncorrectData, proto.ErrSyntaxError,
		// A value that its type cannot hold.
		proto.ErrCannotConvertType, proto.ErrTypeMismatch, proto.ErrNoCommonType, proto.ErrValueIsOutOfRangeOfDataType, proto.ErrDecimalOverflow,
		proto.ErrCannotInsertNullInOrdinaryColumn, proto.ErrUnknownElementOfEnum, proto.ErrTooLargeStringSize, proto.ErrTooLargeArraySize,
		proto.ErrSizesOfArraysDontMatch, proto.ErrSizesOfNestedColumnsAreInconsistent, proto.ErrNumberOfDimensionsMismatched, proto.ErrTooDeepRecursion,
		// A value that a function does not take. In a Dynamic column, its type is part of the value.
		proto.ErrBadArguments, proto.ErrIllegalTypeOfArgument, proto.ErrIllegalColumn, proto.ErrArgumentOutOfBound, proto.ErrParameterOutOfBound,
		proto.ErrIllegalDivision, proto.ErrZeroArrayOrTupleIndex, proto.ErrIllegalIndex, proto.ErrIndexOfPositionalArgumentIsOutOfRange,
		proto.ErrCannotCompileRegexp, proto.ErrCannotConvertCharset, proto.ErrCannotNormalizeString, proto.ErrCannotFormatDatetime,
		proto.ErrCannotPrintFloatOrDoubleNumber, proto.ErrOpensslError:
		return true
	}
	return false
}
