module spiffe

go 1.21

require github.com/spiffe/go-spiffe/v2 v2.3.0

require (
	github.com/go-jose/go-jose/v4 v4.0.2 // indirect
	github.com/zeebo/errs v1.3.0 // indirect
	golang.org/x/crypto v0.21.0 // indirect
)
