module github.com/backstop/backstop/bench

go 1.26.0

require (
	github.com/failsafe-go/failsafe-go v0.9.8
	github.com/openai/openai-go/v3 v3.105.0
	github.com/backstop/backstop v0.0.0
)

replace github.com/backstop/backstop => ../
